{{/* Gleaner's CRDs are cluster-wide, so a cluster has only one release, and the objects' names are fixed. */}}

{{- define "gleaner.image" -}}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
{{- fail "image.repository has a tag; put the tag in image.tag instead" }}
{{- end -}}
{{ required "set image.repository to where you pushed Gleaner's image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "gleaner.labels" -}}
app.kubernetes.io/part-of: gleaner
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a cluster-wide object. Takes the root context and a name. */}}
{{- define "gleaner.metadata" -}}
name: {{ index . 1 }}
labels:
  {{- include "gleaner.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root context and a name. */}}
{{- define "gleaner.namespaced" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "gleaner.metadata" . }}
{{- end }}

{{/* Binds a role to the service account of the same name. Takes the root context, the name and the role's kind. */}}
{{- define "gleaner.binding" -}}
{{- $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include (eq $kind "Role" | ternary "gleaner.namespaced" "gleaner.metadata") . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 1 }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{/* The binding that enforces the admission policy of the same name. Takes the root context and the name. */}}
{{- define "gleaner.enforce" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gleaner.metadata" . | nindent 2 }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
{{- end }}

{{/* A CEL expression: an update of a Node changes nothing but the given spec field and the given annotation.
     Each entry of the list holds a new map, the old map, and the keys that may differ between the two. */}}
{{- define "gleaner.nodeChangesOnly" -}}
[[dyn(object.spec), dyn(oldObject.spec), dyn(['{{ first . }}'])],
  [dyn(object.metadata), dyn(oldObject.metadata), dyn(['annotations', 'managedFields'])],
  [dyn(object.metadata.?annotations.orValue({})), dyn(oldObject.metadata.?annotations.orValue({})),
    dyn(['{{ last . }}'])]
].all(part,
  part[0].all(key, key in part[2] || (key in part[1] && part[0][key] == part[1][key]))
  && part[1].all(key, key in part[2] || key in part[0]))
{{- end }}

{{- /* Takes a value's name and the value, which must be a number of bytes. */ -}}
{{- define "gleaner.size" -}}
{{- $size := toJson (index . 1) | trimAll "\"" -}}
{{- if not (regexMatch "^[0-9]{1,15}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$" $size) -}}
{{- fail (printf "%s is a size such as 500Mi or 5Gi, not %v" (first .) (index . 1)) -}}
{{- end -}}
{{- $size -}}
{{- end }}
