# A POV-Ray animation, with a task for each frame.
#
#   gleaner put manifests/examples/scene.pov scene.pov
#   kubectl apply -f manifests/examples/animation.yaml
#   gleaner fetch animation film     # the frames are film/tasks/*/frame.png
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: animation
spec:
  image: lab.local/openmpi:1
  # Each task runs in its own directory, beside the inputs. +K sets the scene's clock.
  command: [povray, ../scene.pov, +K$(CLOCK), +Oframe.png, +W160, +H120, +WT1, -D, -V]
  walltime: 2m
  inputs: [{from: scene.pov}]
  sweep:
    parameters:
      - {name: CLOCK, range: {from: 0, to: 0.95, step: 0.05}}
