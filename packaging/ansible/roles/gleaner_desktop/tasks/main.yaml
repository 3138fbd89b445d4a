---
- name: Look for the unified cgroup hierarchy
  ansible.builtin.stat:
    path: "{{ item }}/cgroup.controllers"
  loop: [/sys/fs/cgroup, /sys/fs/cgroup/unified]
  register: gleaner_desktop_cgroups

- name: Check what the agent needs
  ansible.builtin.assert:
    that:
      - ansible_facts.service_mgr == 'systemd'
      - ansible_facts.kernel.split('-')[0] is version('5.3', '>=')
      - gleaner_desktop_cgroups.results | selectattr('stat.exists') | list | length > 0
    fail_msg: Gleaner needs systemd, Linux 5.3 or later, and cgroup v2 or the hybrid layout.

- name: Check whether the desktop has already joined
  ansible.builtin.stat:
    path: "{{ '/etc/rancher/node/password' if gleaner_desktop_distribution == 'k3s' else '/etc/kubernetes/kubelet.conf' }}"
  register: gleaner_desktop_identity

# Labels and taints are set only when a Node is created, and a desktop cannot join under a name that is taken.
- name: Delete the old Node of a reimaged desktop
  ansible.builtin.command:
    argv: [kubectl, delete, node, "{{ gleaner_desktop_name }}", --ignore-not-found]
  delegate_to: localhost
  become: false
  when: gleaner_desktop_reimaged and not gleaner_desktop_identity.stat.exists
  register: gleaner_desktop_deletion
  changed_when: gleaner_desktop_deletion.stdout | length > 0

- name: Join the cluster
  ansible.builtin.include_tasks: "{{ gleaner_desktop_distribution }}.yaml"

- name: Start the node at every boot
  ansible.builtin.systemd:
    name: "{{ gleaner_desktop_service }}"
    daemon_reload: true
    enabled: true
    state: started

- name: Look for NetworkManager
  ansible.builtin.stat:
    path: /etc/NetworkManager/dispatcher.d
  register: gleaner_desktop_dispatcher

- name: Restart the node whenever DHCP changes its address
  ansible.builtin.copy:
    src: follow-address
    dest: /etc/NetworkManager/dispatcher.d/90-gleaner
    mode: "0755"
  when: gleaner_desktop_dispatcher.stat.exists

- name: Listen for wake-on-LAN
  ansible.builtin.copy:
    # The number is NetworkManager's flag for magic packets.
    content: |
      [connection]
      ethernet.wake-on-lan=64
    dest: /etc/NetworkManager/conf.d/gleaner-wake.conf
    mode: "0644"
  when: gleaner_desktop_wake_on_lan and gleaner_desktop_dispatcher.stat.exists
