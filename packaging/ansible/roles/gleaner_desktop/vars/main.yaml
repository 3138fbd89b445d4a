---
gleaner_desktop_labels: >-
  {{ ['gleaner.dev/'] | product(gleaner_desktop_place | combine({'desktop': 'true'}) | dictsort | map('join', '=')) | map('join') | list }}
gleaner_desktop_service: "{{ 'k3s-agent' if gleaner_desktop_distribution == 'k3s' else 'kubelet' }}"
