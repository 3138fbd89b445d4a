{{/* Where and as whom the operator's pod runs, and those of the hooks. */}}
{{- define "gleaner.server" -}}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.operator.nodeSelector }}
tolerations: {{ toJson .Values.operator.tolerations }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: gleaner.dev/desktop, operator: NotIn, values: ["true"]}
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
