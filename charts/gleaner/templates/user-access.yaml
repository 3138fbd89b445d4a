apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gleaner-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "gleaner.labels" . | nindent 4 }}
rules:
  - {apiGroups: [gleaner.dev], resources: [accounts, harvestjobs, virtualclusters], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gleaner-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- include "gleaner.labels" . | nindent 4 }}
rules:
  - apiGroups: [gleaner.dev]
    resources: [harvestjobs, virtualclusters]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# A role bound in a namespace cannot read cluster-wide kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-users") | nindent 2 }}
rules:
  - {apiGroups: [gleaner.dev], resources: [accesspolicies, hostpolicies, idlehosts], verbs: [get, list, watch]}
  # An annotation on this CRD tells the command line where the broker is.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [harvestjobs.gleaner.dev]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gleaner.namespaced" (list . "gleaner-users") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:gleaner:api"], verbs: [get, create]}
  # The certificate with which the command line verifies the broker.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gleaner-authority], verbs: [get]}
{{- range $kind, $metadata := dict "ClusterRole" "gleaner.metadata" "Role" "gleaner.namespaced" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata (list $ "gleaner-users") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: gleaner-users}
subjects:
  {{- range $.Values.userGroups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
