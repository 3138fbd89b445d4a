# yaml-language-server: $schema=../../schemas/gleaner.dev/hostpolicy_v1.json
# Staff have not agreed yet, so their desktops are only observed.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: offices
spec:
  mode: Observe
  hostSelector:
    matchLabels: {gleaner.dev/building: offices}
  priority: 20
