# An unmodified POV-Ray render that survives any interruption.
#
#   gleaner put manifests/examples/scene.pov scene.pov
#   kubectl apply -f manifests/examples/povray.yaml
#   gleaner fetch povray .
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: povray
spec:
  image: lab.local/openmpi:1
  # With +C, POV-Ray resumes from the blocks in scene.pov-state, if that file exists.
  command: [povray, scene.pov, +C, +W640, +H480, +FP, +WT1, -D, -V]
  walltime: 10m
  inputs: [{from: scene.pov}]
  outputs: {paths: [scene.ppm]}
  # POV-Ray keeps that file open and only appends to it, so a checkpoint need not wait for the file to be closed.
  checkpoint: {every: 2s, paths: [scene.pov-state], grace: 0s}
