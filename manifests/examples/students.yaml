# Students get 4 hosts for 15 minutes by day, and 8 hosts for 30 minutes at night and at weekends.
# Give a course's namespace the label with: kubectl label namespace NAME role=students
# Once any AccessPolicy exists, a namespace that no policy selects gets no hosts. So the second policy covers everybody else.
apiVersion: gleaner.dev/v1
kind: AccessPolicy
metadata:
  name: students
spec:
  namespaceSelector:
    matchLabels: {role: students}
  priority: 10
  limits: {hostsPerJob: 4, hostsAtOnce: 8, walltime: 15m}
  timeZone: Europe/Paris
  periods:
    - hours: [{from: "19:00", to: "07:30"}, {days: Sat-Sun}]
      limits: {hostsPerJob: 8, walltime: 30m}
  allowance: {credits: 1000, per: Month}
---
apiVersion: gleaner.dev/v1
kind: AccessPolicy
metadata:
  name: everybody
spec:
  weight: 2
