# yaml-language-server: $schema=../../schemas/gleaner.dev/accesspolicy_v1.json
# Large jobs at any time, and four times a course's share.
apiVersion: gleaner.dev/v1
kind: AccessPolicy
metadata:
  name: research
spec:
  namespaceSelector:
    matchLabels: {profile: research}
  limits: {hostsAtOnce: 200, walltime: 3d}
  weight: 4
  allowance: {credits: 50000, per: Month}
