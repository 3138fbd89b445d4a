# Lends the desktops of room a, each once it has been free for ten minutes.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: room-a
spec:
  mode: Lend
  hostSelector:
    matchLabels: {gleaner.dev/room: a}
  priority: 10
  idleAfter: 10m
