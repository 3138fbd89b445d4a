{{- /*
Allows only Gleaner's job pods on the desktops, and the pods of namespaces that the administrator trusts.
A plain pod could read a person's files there, and nothing would evict it.
These policies are kept at an uninstall, since the desktops stay in the cluster.
*/ -}}
{{- $trusted := concat (list "kube-system" .Release.Namespace) (.Values.trustedNamespaces | default list) | uniq | sortAlpha }}

{{- /* Fail rather than block pods that a desktop needs, such as its network plugin. `helm template` cannot check this. */}}
{{- $desktops := dict }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if eq (dig "metadata" "labels" "gleaner.dev/desktop" "" .) "true" }}
{{- $_ := set $desktops .metadata.name true }}
{{- end }}
{{- end }}
{{- $shutOut := list }}
{{- if $desktops }}
{{- range (lookup "v1" "Pod" "" "").items }}
{{- $isOver := or .metadata.deletionTimestamp (has (dig "status" "phase" "" .) (list "Succeeded" "Failed")) }}
{{- $isExempt := or (eq (dig "spec" "schedulerName" "" .) "gleaner.dev") (dig "metadata" "annotations" "kubernetes.io/config.mirror" "" .) }}
{{- if and (hasKey $desktops (dig "spec" "nodeName" "" .)) (not (has .metadata.namespace $trusted)) (not $isOver) (not $isExempt) }}
{{- $shutOut = append $shutOut .metadata.namespace | uniq }}
{{- end }}
{{- end }}
{{- end }}
{{- if $shutOut }}
{{- fail (printf "these namespaces have pods on desktops, and would be shut out: %s. Delete those pods, or list the namespaces in trustedNamespaces if only administrators can create pods there" (join ", " $shutOut)) }}
{{- end }}

{{- /* Takes the root context and a name. */}}
{{- define "gleaner.guardMetadata" -}}
{{ include "gleaner.metadata" . }}
  app.kubernetes.io/component: guard
annotations: {helm.sh/resource-policy: keep}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gleaner.guardMetadata" (list . "gleaner-desktops") | nindent 2 }}
spec:
  # Admission cannot see a Node's labels, so the operator lists the desktops in a ConfigMap.
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $trusted }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers, pods/resize, pods/binding, bindings]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
    # A kubelet creates only mirror pods, for static pods that it runs anyway.
    - name: not-a-kubelet
      expression: "!('system:nodes' in request.userInfo.groups)"
  variables:
    - name: node
      expression: "request.kind.kind == 'Binding' ? dyn(object).target.name : dyn(object).spec.?nodeName.orValue('')"
  validations:
    - expression: >-
        variables.node == ''
        || (request.operation == 'UPDATE' && dyn(object).spec == dyn(oldObject).spec)
        || !params.?data.?names.orValue('').contains(' ' + variables.node + ' ')
      messageExpression: >-
        variables.node + ' is a desktop, where this namespace may run only HarvestJobs; '
        + 'an administrator can add the namespace to trustedNamespaces in Gleaner\'s chart'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gleaner.guardMetadata" (list . "gleaner-desktops") | nindent 2 }}
spec:
  policyName: gleaner-desktops
  # While the ConfigMap is missing, parameterNotFoundAction Deny would refuse every pod in the cluster.
  paramRef: {name: gleaner-desktops, namespace: {{ quote .Release.Namespace }}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "gleaner.guardMetadata" (list . "gleaner-job-pods") | nindent 2 }}
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $trusted }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers, pods/resize]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:gleaner-operator'
    - name: a-jobs-pod
      expression: object.spec.schedulerName == 'gleaner.dev'
  variables:
    # The garbage collector removes the owner reference from a pod that is orphaned.
    - name: isCollector
      expression: >-
        request.userInfo.username in
        ['system:kube-controller-manager', 'system:serviceaccount:kube-system:generic-garbage-collector']
  validations:
    - expression: oldObject != null
      message: only Gleaner may create a pod with schedulerName gleaner.dev; use a HarvestJob for the desktops
    - expression: >-
        oldObject == null || variables.isCollector || (object.spec == oldObject.spec
          && ['labels', 'ownerReferences'].all(key, dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]))
      message: a job's pod cannot be changed; change or delete the HarvestJob
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "gleaner.guardMetadata" (list . "gleaner-job-pods") | nindent 2 }}
spec:
  policyName: gleaner-job-pods
  validationActions: [Deny]
