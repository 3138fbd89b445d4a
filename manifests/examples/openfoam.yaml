# OpenFOAM's usual script. In the lab: e2e/lab load openfoam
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
      runParallel icoFoam
      runApplication reconstructPar
  outputs: {exclude: ["processor*"]}
