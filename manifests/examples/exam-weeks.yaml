# Closes every room for the exams, whichever policy sets its terms.
apiVersion: gleaner.dev/v1
kind: HostPolicy
metadata:
  name: exam-weeks
spec:
  mode: ClosingsOnly
  timeZone: Europe/Paris
  closed:
    - {start: "2027-01-11", end: "2027-01-22"}
