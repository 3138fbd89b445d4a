{{- /* With `edit`, a user could put a plain pod on a desktop and escape every limit. The cluster's own DaemonSets have to, so this holds only where it is asked for. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-tenants") | nindent 2 }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {gleaner.dev/tenant: "true"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers, pods/resize]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
  variables:
    - {name: isJob, expression: "object.spec.schedulerName == 'gleaner.dev'"}
    # It takes the owner off a pod that is orphaned.
    - name: isCollector
      expression: >-
        request.userInfo.username in
        ['system:kube-controller-manager', 'system:serviceaccount:kube-system:generic-garbage-collector']
  validations:
    - expression: "oldObject != null || (!variables.isJob && object.spec.?nodeName.orValue('') == '')"
      message: in this namespace a pod may not name its node, or pass for a job's; use a HarvestJob for the desktops
    - expression: >-
        variables.isJob || object.spec.?tolerations.orValue([]).all(it,
          !(it.?key.orValue('') in ['', 'gleaner.dev/desktop'])
          || (oldObject != null && it in oldObject.spec.?tolerations.orValue([])))
      message: in this namespace a pod may not tolerate the desktops' taint; use a HarvestJob for them
    - expression: >-
        oldObject == null || !variables.isJob || variables.isCollector || (object.spec == oldObject.spec
          && ['labels', 'ownerReferences'].all(key, dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]))
      message: a job's pod cannot be changed; change or delete the HarvestJob
---
{{ include "gleaner.enforce" (list . "gleaner-tenants") }}
