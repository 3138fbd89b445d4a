# yaml-language-server: $schema=../../schemas/gleaner.dev/hostpolicy_v1.json
# The teaching rooms are lent whenever they are idle, except during their classes.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: teaching-rooms
spec:
  mode: Lend
  hostSelector:
    matchLabels: {gleaner.dev/building: main}
    matchExpressions:
      - {key: gleaner.dev/room, operator: In, values: [a, c]}
  priority: 10
  idleAfter: 10m
  remoteLogins: {exempt: [ansible]}
  timeZone: Europe/Paris
  calendars:
    - configMap: {name: calendars, key: timetable.ics}
      locations: {"Lab A (Main Building)": a, "Lab C (Main Building)": c}
  price:
    perCpuHour: 1
    periods:
      - hours: [{from: "19:00", to: "07:30"}, {days: Sat-Sun}]
        perCpuHour: 0.25
