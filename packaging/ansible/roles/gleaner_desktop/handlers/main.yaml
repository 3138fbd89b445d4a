---
- name: Restart the node
  ansible.builtin.systemd:
    name: "{{ gleaner_desktop_service }}"
    daemon_reload: true
    state: restarted
