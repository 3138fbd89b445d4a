---
gleaner_desktop_name: "{{ inventory_hostname_short | lower }}"
gleaner_desktop_place: {}
gleaner_desktop_reimaged: false
gleaner_desktop_wake_on_lan: false
