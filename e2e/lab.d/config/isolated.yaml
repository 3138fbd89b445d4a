# In an isolated cluster the operator is a plain process on the control plane's address.
# This Pod and its Endpoints let the API server's proxy find the operator behind the chart's Service.
apiVersion: v1
kind: Pod
metadata: {name: gleaner-operator, namespace: gleaner-system}
spec:
  serviceAccountName: gleaner-operator
  containers: [{name: operator, image: none}]
---
apiVersion: v1
kind: Endpoints
metadata: {name: gleaner, namespace: gleaner-system}
subsets:
  - addresses:
      - ip: 10.77.0.1
        targetRef: {kind: Pod, name: gleaner-operator, namespace: gleaner-system}
    ports: [{name: api, port: 7443}]
