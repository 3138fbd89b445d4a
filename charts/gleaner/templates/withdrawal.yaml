{{- /* This hook runs after an uninstall, when no agent is left to cordon a node again. Its RBAC objects are hooks too. */ -}}
{{- define "gleaner.withdrawal" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gleaner.namespaced" (list . "gleaner-withdrawal") | nindent 2 }}
  {{- include "gleaner.withdrawal" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-withdrawal") | nindent 2 }}
  {{- include "gleaner.withdrawal" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gleaner-store], verbs: [create, patch]}
  - {apiGroups: [gleaner.dev], resources: [idlehosts], verbs: [deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-withdrawal") | nindent 2 }}
  {{- include "gleaner.withdrawal" 0 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gleaner-withdrawal}
subjects:
  - {kind: ServiceAccount, name: gleaner-withdrawal, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gleaner.namespaced" (list . "gleaner-withdrawal") | nindent 2 }}
  {{- include "gleaner.withdrawal" 1 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    spec:
      {{- include "gleaner.hookPod" (list . "gleaner-withdrawal" (list "withdraw")) | nindent 6 }}
