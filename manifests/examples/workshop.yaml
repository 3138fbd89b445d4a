# Four desktops of one room, reserved for two hours, and a job that runs on two of them.
apiVersion: gleaner.dev/v1
kind: VirtualCluster
metadata:
  name: workshop
spec:
  startAt: "2027-03-01T19:00:00Z"
  walltime: 2h
  hosts: 4
  placement: {within: room}
---
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: exercise
spec:
  virtualCluster: workshop
  image: lab.local/openmpi:1
  command: [mpirun, mpi-hello]
  hosts: 2
  walltime: 5m
