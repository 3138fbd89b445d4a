{{- /* Validation that a CRD's own rules cannot do, since they cannot see untyped fields, the chart's values or the user. */ -}}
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
        : ['suspend', 'cancel', 'deadline', 'budget'] + (has(variables.old.sweep) ? ['hosts'] : [])
          + (variables.spec.suspend || variables.old.suspend ? ['walltime', 'resources'] : [])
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
    - name: parameters
      expression: variables.spec.?sweep.?parameters.orValue([])
    - name: shapeless
      expression: variables.parameters.filter(it, !['values', 'range', 'files'].exists_one(key, key in it))
    - name: backward
      expression: >-
        variables.parameters.filter(it, has(it.range)
          && [it.range.from, it.range.to, it.range.?step.orValue(1)].all(number, dyn(type(number)) in [dyn(int), dyn(double)])
          && (it.range.?step.orValue(1) <= 0 || it.range.to < it.range.from))
    - name: quorum
      expression: variables.spec.?sweep.?quorum.orValue(1)
    # The API server's own check of a date-time accepts years, offsets and fractions of a second that are out of range.
    - name: untimely
      expression: >-
        ['deadline', 'startAt'].filter(key, key in variables.spec && !variables.spec[key].matches(
          '(?i)^2[0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-](0[0-9]|1[0-4]):[0-5][0-9])$'))
  validations:
    - expression: size(variables.untimely) == 0
      messageExpression: "'spec.' + variables.untimely[0] + ': must be a time in the years 2000 to 2999, such as 2027-03-01T08:00:00Z'"
    - expression: "!has(variables.spec.job) && !has(variables.old.job)"
      message: "spec.job: only the operator may write a job's own VirtualCluster; change the HarvestJob"
    - expression: size(variables.changed) == 0
      messageExpression: >-
        'spec.' + variables.changed[0] + ': cannot be changed' + (
          size(variables.mutable) > 0 && variables.changed[0] in ['walltime', 'resources']
          ? ' unless the job is suspended' : '; delete the object and apply it again, or use another name')
    - expression: "!has(variables.spec.minHosts) || variables.spec.minHosts <= variables.spec.?hosts.orValue(1)"
      message: "spec.minHosts: must not be more than spec.hosts"
    - expression: request.resource.resource == 'harvestjobs' || variables.spec.sharing != 'Shared'
      message: "spec.sharing: a VirtualCluster has its hosts to itself; the jobs inside it may be Shared"
    - expression: "!has(variables.spec.virtualCluster) || variables.spec.virtualCluster != object.metadata.name"
      message: "spec.virtualCluster: must differ from the job's own name"
    - expression: "!has(variables.spec.sweep) || !has(variables.spec.minHosts)"
      message: "spec.minHosts: a sweep starts as soon as it has one host"
    - expression: "!has(variables.spec.sweep) || variables.spec.?workspace.orValue('') != 'Shared'"
      message: "spec.workspace: each task of a sweep has a working directory of its own"
    - expression: "!has(variables.spec.sweep) || variables.spec.sharing != 'Shared'"
      message: "spec.sharing: a sweep has each host to itself; fill it with slotsPerHost"
    - expression: "!has(variables.spec.sweep) || !variables.spec.?placement.?minBisection.hasValue()"
      message: "spec.placement.minBisection: a sweep's hosts do not talk to each other"
    - expression: "!has(variables.spec.virtualCluster) || !variables.spec.?placement.?minBisection.hasValue()"
      message: "spec.placement.minBisection: give it to the VirtualCluster, which holds the uplinks for all jobs inside it"
    - expression: size(variables.shapeless) == 0
      messageExpression: "'spec.sweep.parameters: ' + variables.shapeless[0].name + ' must have one of values, range and files'"
    - expression: size(variables.backward) == 0
      messageExpression: >-
        'spec.sweep.parameters: the range of ' + variables.backward[0].name
        + ' must go upwards, by a step above zero'
    - expression: variables.quorum <= variables.spec.?hosts.orValue(variables.quorum)
      message: "spec.sweep.quorum: must not be more than spec.hosts"
    - expression: variables.quorum == 1 || !has(variables.spec.checkpoint)
      message: "spec.sweep.quorum: runs that resume from the same checkpoint cannot verify each other; remove the quorum or spec.checkpoint"
    - expression: size(variables.malformed) == 0
      messageExpression: "'spec.resources.' + variables.malformed[0] + ': must be a quantity such as 2, 0.5 or 4Gi'"
    - expression: >-
        oldObject != null || !variables.spec.?placement.?within.hasValue()
        || variables.spec.placement.within in {{ toJson $levels }}
      message: {{ printf "spec.placement.within: must be one of the cluster's levels (%s)" (join ", " $levels) | quote }}
---
{{ include "gleaner.enforce" (list . "gleaner-specs") }}
