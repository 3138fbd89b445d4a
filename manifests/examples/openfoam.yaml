# OpenFOAM's usual script, with two lines added for hosts that share no files. In the lab: e2e/lab load openfoam
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: openfoam
spec:
  image: lab.local/openfoam:1
  hosts: 2
  walltime: 10m
  command:
    - sh
    - -ec
    - |
      # A case of your own would come as an input: {from: cavity, to: .}
      cp -r "$FOAM_TUTORIALS"/incompressible/icoFoam/cavity/cavity/* .
      foamDictionary system/decomposeParDict -entry numberOfSubdomains -set "$GLEANER_SLOTS"
      foamDictionary system/decomposeParDict -entry method -set scotch
      . "$WM_PROJECT_DIR/bin/tools/RunFunctions"

      runApplication blockMesh
      runApplication decomposePar
      gleaner-sync push .
      runParallel icoFoam
      gleaner-sync pull 'processor*'
      runApplication reconstructPar
  outputs: {exclude: ["processor*"]}
