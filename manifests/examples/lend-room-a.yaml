# Lends room a at night and at weekends, whatever the chart's default policy says.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: room-a
spec:
  mode: Lend
  hostSelector:
    matchLabels: {gleaner.dev/building: main, gleaner.dev/room: a}
  priority: 10
  idleAfter: 10m
  remoteLogins: {exempt: [ansible]}
  timeZone: Europe/Paris
  open:
    - {days: Mon-Fri, from: "19:00", to: "07:30"}
    - {days: Sat-Sun}
