---
argument_specs:
  main:
    short_description: Makes a Linux desktop a node that Gleaner can lend
    options:
      gleaner_desktop_distribution:
        description: How the cluster was made. For kubeadm, the desktop needs its packages and a container runtime already.
        required: true
        choices: [k3s, kubeadm]
      gleaner_desktop_server:
        description: The API server, as HOST:PORT.
        required: true
      gleaner_desktop_token:
        description: The token that lets a node join. Keep it in a vault.
        required: true
      gleaner_desktop_place:
        description: Its site, building, room and switch, as far as they are known.
        type: dict
      gleaner_desktop_name:
        description: The node's name, which must not come from DHCP.
      gleaner_desktop_reimaged:
        description: Whether to delete the old Node of a desktop that has not joined, with the kubectl of Ansible's own machine.
        type: bool
      gleaner_desktop_wake_on_lan:
        description: Whether NetworkManager has the card listen for magic packets, from the next time that its link comes up.
        type: bool
      gleaner_desktop_k3s_binary:
        description: For k3s, the program, on Ansible's own machine.
      gleaner_desktop_ca_hash:
        description: For kubeadm, the hash of the cluster's authority, as sha256:HEX.
