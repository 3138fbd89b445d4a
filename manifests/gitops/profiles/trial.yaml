# yaml-language-server: $schema=../../schemas/gleaner.dev/accesspolicy_v1.json
# Once there is any AccessPolicy, the job of `helm test` needs one too.
apiVersion: gleaner.dev/v1
kind: AccessPolicy
metadata:
  name: trial
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: gleaner-system}
  limits: {hostsAtOnce: 1, walltime: 1m}
