---
- name: Join with kubeadm
  when: not gleaner_desktop_identity.stat.exists
  block:
    - name: Write the join configuration
      ansible.builtin.copy:
        content: "{{ gleaner_desktop_settings | to_nice_yaml }}"
        dest: /run/gleaner-join.yaml
        mode: "0600"
      vars:
        gleaner_desktop_settings:
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: JoinConfiguration
          discovery:
            bootstrapToken:
              apiServerEndpoint: "{{ gleaner_desktop_server }}"
              token: "{{ gleaner_desktop_token }}"
              caCertHashes: ["{{ gleaner_desktop_ca_hash }}"]
          nodeRegistration:
            name: "{{ gleaner_desktop_name }}"
            taints: [{key: gleaner.dev/desktop, value: "true", effect: NoSchedule}]
            ignorePreflightErrors: [Swap]
            kubeletExtraArgs:
              - {name: node-labels, value: "{{ gleaner_desktop_labels | join(',') }}"}
              - {name: fail-swap-on, value: "false"}
              - {name: fail-cgroupv1, value: "false"}
      no_log: true

    - name: Run kubeadm
      ansible.builtin.command:
        argv: [kubeadm, join, --config=/run/gleaner-join.yaml]
        creates: /etc/kubernetes/kubelet.conf
  always:
    - name: Remove the token
      ansible.builtin.file:
        path: /run/gleaner-join.yaml
        state: absent
