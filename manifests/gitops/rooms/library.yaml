# yaml-language-server: $schema=../../schemas/gleaner.dev/hostpolicy_v1.json
# The library, room b, is lent only while it is shut: at night, on Sundays and on holidays.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: library
spec:
  mode: Lend
  hostSelector:
    matchLabels: {gleaner.dev/building: main, gleaner.dev/room: b}
  priority: 10
  remoteLogins: {exempt: [ansible]}
  timeZone: Europe/Paris
  open:
    - {days: Mon-Sat, from: "22:00", to: "08:00"}
    - {days: Sun}
  calendars:
    - {configMap: {name: calendars, key: holidays.ics}, effect: Open}
  price: {perCpuHour: 0.25}
