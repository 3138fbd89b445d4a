{{- /* The operator holds every job and reservation in memory, and lists the namespaces that have too many. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-object-limit") | nindent 2 }}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: [gleaner.dev]
        apiVersions: ["*"]
        resources: [harvestjobs, virtualclusters]
        operations: [CREATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
  validations:
    - expression: "!params.?data.?names.orValue('').contains(' ' + request.namespace + ' ')"
      reason: Forbidden
      message: the namespace's jobs and reservations have reached the limit of 256 MiB; delete some finished jobs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gleaner.metadata" (list . "gleaner-object-limit") | nindent 2 }}
spec:
  policyName: gleaner-object-limit
  paramRef: {name: gleaner-full-namespaces, namespace: {{ quote .Release.Namespace }}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
