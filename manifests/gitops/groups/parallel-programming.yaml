# A course: its namespace, its profile, and who may use it.
apiVersion: v1
kind: Namespace
metadata:
  name: parallel-programming
  labels:
    profile: students
    gleaner.dev/tenant: "true"
    pod-security.kubernetes.io/enforce: restricted
  # Pruning the namespace would delete its jobs.
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: members
  namespace: parallel-programming
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: parallel-programming}
