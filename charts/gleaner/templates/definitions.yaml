{{- /*
Helm never upgrades what is in a chart's crds folder, so the definitions are
templates. They are kept at an uninstall, which would otherwise delete every job.
*/}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" }}
{{- if eq $definition.spec.names.kind "HarvestJob" }}
{{- $_ := set $annotations "gleaner.dev/broker" (printf "%s/gleaner" $.Release.Namespace) }}
{{- end }}
{{- $_ := set $definition.metadata "annotations" $annotations }}
{{- $_ := set $definition.metadata "labels" (include "gleaner.labels" $ | fromYaml) }}
---
{{ toYaml $definition }}
{{- end }}
