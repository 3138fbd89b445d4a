---
desktops:
  vars:
    gleaner_desktop_distribution: k3s
    gleaner_desktop_server: cluster.example.edu:6443
    gleaner_desktop_k3s_binary: k3s
  children:
    library_a:
      vars:
        gleaner_desktop_place: {site: north, building: library, room: a}
      hosts:
        library-a-[01:24].example.edu:
