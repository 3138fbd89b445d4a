---
desktops:
  vars:
    gleaner_desktop_distribution: k3s
    gleaner_desktop_server: cluster.example.edu:6443
    gleaner_desktop_k3s_binary: k3s
  children:
    main_a:
      vars:
        gleaner_desktop_place: {site: north, building: main, room: a}
      hosts:
        main-a-[01:24].example.edu:
