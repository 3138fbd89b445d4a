# yaml-language-server: $schema=../../schemas/gleaner.dev/accesspolicy_v1.json
# Small jobs by day, and larger ones at night and at weekends.
apiVersion: gleaner.dev/v1
kind: AccessPolicy
metadata:
  name: students
spec:
  namespaceSelector:
    matchLabels: {profile: students}
  priority: 10
  limits: {hostsPerJob: 4, hostsAtOnce: 8, walltime: 15m, waitingJobs: 50}
  timeZone: Europe/Paris
  periods:
    - hours: [{from: "19:00", to: "07:30"}, {days: Sat-Sun}]
      limits: {hostsPerJob: 8, walltime: 30m}
  allowance: {credits: 1000, per: Month}
