---
argument_specs:
  main:
    short_description: Makes a Linux desktop a node that Gleaner can lend
    options:
      gleaner_desktop_distribution:
        description: The cluster's distribution. For kubeadm, the desktop must already have kubeadm's packages and a container runtime.
        required: true
        choices: [k3s, kubeadm]
      gleaner_desktop_server:
        description: The API server, as HOST:PORT.
        required: true
      gleaner_desktop_token:
        description: The token that lets a node join. Keep it in a vault.
        required: true
      gleaner_desktop_place:
        description: The desktop's site, building, room and switch, as far as they are known.
        type: dict
      gleaner_desktop_name:
        description: The node's name, which must not come from DHCP.
      gleaner_desktop_reimaged:
        description: Whether to delete a reimaged desktop's old Node before it joins. This uses kubectl on the Ansible control node.
        type: bool
      gleaner_desktop_wake_on_lan:
        description: Whether NetworkManager turns on wake-on-LAN. It takes effect the next time that the link comes up.
        type: bool
      gleaner_desktop_k3s_binary:
        description: For k3s, the path of the k3s binary on the Ansible control node.
      gleaner_desktop_ca_hash:
        description: For kubeadm, the hash of the cluster's CA certificate, as sha256:HEX.
