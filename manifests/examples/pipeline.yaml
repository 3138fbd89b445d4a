# Three stages that one `kubectl apply` creates, in any order. `mesh` samples 1/(1+x²), `areas` integrates the samples with
# several step sizes, and `summary` lists how well each step size approximates pi.
#
#   kubectl apply -f manifests/examples/pipeline.yaml
#   gleaner logs -f summary
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: summary
spec:
  image: lab.local/busybox:1
  command: [sh, -c, "cat tasks/*/area | sort -n"]
  walltime: 1m
  after: [{job: areas}]
  inputs: [{job: areas}]
---
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: areas
spec:
  image: lab.local/busybox:1
  command:
    - sh
    - -c
    - awk -v k="$STRIDE" 'NR % k == 0 { sum += $1; n++ } END { printf "%d %.3f\n", k, 4 * sum / n }' ../heights >area
  walltime: 1m
  after: [{job: mesh}]
  inputs: [{job: mesh, from: heights}]
  sweep:
    parameters:
      - {name: STRIDE, values: [1, 10, 100, 1000]}
---
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: mesh
spec:
  image: lab.local/busybox:1
  command:
    - sh
    - -c
    - awk 'BEGIN { for (i = 0.5; i < 10000; i++) print 1 / (1 + i * i / 1e8) }' >heights
  walltime: 1m
  outputs: {paths: [heights]}
