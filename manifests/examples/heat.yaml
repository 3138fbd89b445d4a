# An MPI program that writes restart files when it receives a signal, and so can resume on other hosts.
# The lab's image has heat.c compiled. Elsewhere, build it with mpicc and bring it along as an input.
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: heat
spec:
  image: lab.local/openmpi:1
  command: [mpirun, heat, "1000"]
  hosts: 2
  walltime: 10m
  outputs: {paths: ["result.*"]}
  checkpoint: {every: 2s, paths: ["state.*"], signal: SIGUSR1}
