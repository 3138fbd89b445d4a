# What the cluster has before anything is installed in it.

# Kubelets authorize every request to read logs or run commands, including the API server's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lab:api-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "lab:api-server"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lab:dns
rules:
  - {apiGroups: [""], resources: [endpoints, namespaces, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lab:dns
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lab:dns"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "lab:dns"}
---
# The lab has no provisioner, so the volume for the operator's store is ready-made.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: store
spec:
  capacity: {storage: 20Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /srv/store}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [server]}
