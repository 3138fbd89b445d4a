# Room a costs 2 credits for a CPU hour by day, and a quarter of that at night and at weekends.
# The price doubles while all of the room's desktops are granted.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: room-a-priced
spec:
  mode: Lend
  hostSelector:
    matchLabels: {gleaner.dev/building: main, gleaner.dev/room: a}
  priority: 20
  timeZone: Europe/Paris
  price:
    perCpuHour: 2
    periods:
      - hours: [{from: "19:00", to: "07:30"}, {days: Sat-Sun}]
        perCpuHour: 0.5
    byDemand: {least: 1, most: 2}
