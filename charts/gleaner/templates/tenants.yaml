{{- /* Adds to guard.yaml: in a tenant's namespace, a plain pod may not name any node, or tolerate the desktops' taint. */ -}}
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
        resources: [pods]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
    - name: not-a-jobs-pod
      expression: object.spec.schedulerName != 'gleaner.dev'
  validations:
    - expression: "oldObject != null || object.spec.?nodeName.orValue('') == ''"
      message: in this namespace a pod may not name its node; use a HarvestJob for the desktops
    - expression: >-
        object.spec.?tolerations.orValue([]).all(it,
          !(it.?key.orValue('') in ['', 'gleaner.dev/desktop'])
          || (oldObject != null && it in oldObject.spec.?tolerations.orValue([])))
      message: in this namespace a pod may not tolerate the desktops' taint; use a HarvestJob for the desktops
---
{{ include "gleaner.enforce" (list . "gleaner-tenants") }}
