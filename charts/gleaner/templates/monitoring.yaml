{{- define "gleaner.monitored" -}}
{{ include "gleaner.namespaced" (list . "gleaner") }}
  {{- range $key, $value := .Values.monitoring.labels }}
  {{ quote $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "gleaner.monitored" . | nindent 2 }}
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [gleaner-operator, gleaner-agent]}
  podMetricsEndpoints:
    - port: metrics
      authorization:
        credentials: {name: gleaner-metrics, key: token}
      relabelings:
        # A desktop that is off is not scraped. Targets are named after nodes, so a new DHCP address makes no new target.
        - {sourceLabels: [__meta_kubernetes_pod_ready], action: keep, regex: "true"}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gleaner.monitored" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gleaner.monitored" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  gleaner.json: {{ .Files.Get "monitoring/grafana.json" | quote }}
{{- end }}
