# yaml-language-server: $schema=../../schemas/gleaner.dev/hostpolicy_v1.json
# Every desktop is kept free for its weekly updates, whichever policy sets its terms.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: updates
spec:
  mode: ClosingsOnly
  timeZone: Europe/Paris
  closed:
    - {days: Tue, from: "03:00", to: "04:00"}
