{{/* By default the operator runs only on a node with one of these labels. A kubelet cannot set either label on its own node. */}}
{{- define "gleaner.serverLabels" -}}
node-role.kubernetes.io/control-plane node-restriction.kubernetes.io/gleaner-operator
{{- end }}

{{/* Fails the install or upgrade if the operator would have no node, or would have to leave its node and perhaps its volume. */}}
{{- define "gleaner.checkServers" -}}
{{- if not .Values.operator.nodeSelector }}
{{- $allowed := list }}
{{- $others := list }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
{{- $labels := dig "metadata" "labels" dict $node }}
{{- if ne (get $labels "gleaner.dev/desktop") "true" }}
{{- $others = append $others $node.metadata.name }}
{{- range splitList " " (include "gleaner.serverLabels" $) }}
{{- if hasKey $labels . }}{{ $allowed = append $allowed $node.metadata.name }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- $node := ternary "NODE" "" (and (not (empty $others)) (empty $allowed)) }}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- $own := dig "spec" "nodeName" "" . }}
{{- if and (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "gleaner-operator") (has $own $others) (not (has $own $allowed)) }}
{{- $node = $own }}
{{- end }}
{{- end }}
{{- if $node }}
{{- fail (printf "the operator runs only on a control-plane node, or on a node that you label for it: kubectl label node %s node-restriction.kubernetes.io/gleaner-operator=true" $node) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The placement and security context of the operator's pod and of the hooks' pods. */}}
{{- define "gleaner.server" -}}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.operator.nodeSelector }}
tolerations: {{ toJson .Values.operator.tolerations }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- if .Values.operator.nodeSelector }}
        - matchExpressions:
            - {key: gleaner.dev/desktop, operator: NotIn, values: ["true"]}
        {{- else }}
        {{- range splitList " " (include "gleaner.serverLabels" .) }}
        - matchExpressions:
            - {key: gleaner.dev/desktop, operator: NotIn, values: ["true"]}
            - {key: {{ . }}, operator: Exists}
        {{- end }}
        {{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The spec of a hook's pod. Takes the root context, its service account and the operator's arguments. */}}
{{- define "gleaner.hookPod" -}}
{{- $root := first . -}}
serviceAccountName: {{ index . 1 }}
restartPolicy: Never
{{ include "gleaner.server" $root }}
containers:
  - name: hook
    image: {{ include "gleaner.image" $root | quote }}
    command: [gleaner-operator, --log-format={{ $root.Values.logFormat }}]
    args: {{ toJson (last .) }}
    resources:
      requests: {cpu: 10m, memory: 32Mi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
