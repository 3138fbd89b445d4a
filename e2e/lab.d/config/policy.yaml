# Lends every desktop at all hours. It ignores load, since all of them share the machine's cores.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: lab
spec:
  mode: Lend
  priority: 0
  idleAfter: 2s
