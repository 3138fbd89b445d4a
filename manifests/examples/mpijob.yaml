# A Kubeflow MPIJob, which `gleaner submit` and `gleaner convert` take as it is.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: hello
spec:
  slotsPerWorker: 2
  runPolicy: {activeDeadlineSeconds: 300}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: lab.local/openmpi:1
              command: [mpirun, --hostfile, /etc/mpi/hostfile]
              args: [-n, "4", mpi-hello]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: lab.local/openmpi:1
              command: [/usr/sbin/sshd, -De]
              resources:
                limits: {cpu: 1, memory: 512Mi}
