{{- /* What a definition's own rules cannot check: they see neither untyped values, nor the chart's, nor who asks. */ -}}
{{- $levels := list }}
{{- range .Values.topology }}
{{- $levels = append $levels .name }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-specs") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [gleaner.dev]
        apiVersions: [v1]
        resources: [harvestjobs, virtualclusters]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - {name: spec, expression: dyn(object.spec)}
    - {name: old, expression: "dyn(oldObject == null ? object.spec : oldObject.spec)"}
    - name: mutable
      expression: >-
        request.resource.resource != 'harvestjobs' ? []
        : variables.spec.suspend || variables.old.suspend ? ['suspend', 'cancel', 'walltime', 'resources']
        : ['suspend', 'cancel']
    - name: changed
      expression: >-
        (variables.spec.filter(key, !(key in variables.old) || variables.spec[key] != variables.old[key])
          + variables.old.filter(key, !(key in variables.spec))).filter(key, !(key in variables.mutable))
    - name: amounts
      expression: variables.spec.?resources.orValue({})
    - name: malformed
      expression: >-
        variables.amounts.filter(name,
          !(dyn(type(variables.amounts[name])) in [dyn(string), dyn(int), dyn(double)]))
  validations:
    - expression: "!has(variables.spec.job) && !has(variables.old.job)"
      message: "spec.job: only the operator may write a job's own VirtualCluster; change the HarvestJob"
    - expression: size(variables.changed) == 0
      messageExpression: >-
        'spec.' + variables.changed[0] + ': cannot be changed' + (
          size(variables.mutable) > 0 && variables.changed[0] in ['walltime', 'resources']
          ? ' unless the job is suspended' : '; delete this and apply it again, or use another name')
    - expression: "!has(variables.spec.minHosts) || variables.spec.minHosts <= variables.spec.hosts"
      message: "spec.minHosts: must not be more than spec.hosts"
    - expression: request.resource.resource == 'harvestjobs' || variables.spec.sharing != 'Shared'
      message: "spec.sharing: a VirtualCluster has its hosts to itself; the jobs inside it may be Shared"
    - expression: "!has(variables.spec.virtualCluster) || variables.spec.virtualCluster != object.metadata.name"
      message: "spec.virtualCluster: must differ from the job's own name"
    - expression: size(variables.malformed) == 0
      messageExpression: "'spec.resources.' + variables.malformed[0] + ': must be a quantity such as 2, 0.5 or 4Gi'"
    - expression: >-
        oldObject != null || !variables.spec.?placement.?within.hasValue()
        || variables.spec.placement.within in {{ toJson $levels }}
      message: {{ printf "spec.placement.within: must be one of the cluster's levels (%s)" (join ", " $levels) | quote }}
---
{{ include "gleaner.enforce" (list . "gleaner-specs") }}
