# Linpack, as Debian ships it in HPC Challenge, on four desktops.
#
#   kubectl apply -f linpack.yaml
#   gleaner logs -f linpack
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: linpack
spec:
  image: lab.local/openmpi:1
  hosts: 4
  resources: {cpu: 1, memory: 512Mi}
  walltime: 10m
  command:
    - sh
    - -ec
    - |
      cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt
      echo "Attempt $GLEANER_ATTEMPT: hpcc with $GLEANER_SLOTS ranks"
      mpirun hpcc
      sed -n '/^Begin of HPL section/,/^End of HPL section/p' hpccoutf.txt
