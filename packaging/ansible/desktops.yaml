---
- name: Join the desktops to the cluster
  hosts: desktops
  become: true
  roles:
    - gleaner_desktop
