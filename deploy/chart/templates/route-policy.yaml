{{- if .Values.allocate.route }}
{{- if .Values.admissionPolicy }}
{{- $account := first (include "clusterset.subjects" . | fromYamlArray) }}
# k3s's ServiceLB empties the status of every LoadBalancer Service that it does not serve, whatever its class. kube-proxy would then drop the address.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: route.{{ include "clusterset.globalName" . }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # The API server's defaults are written out, so that a tool that applies this from Git sees no drift.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: clusterset.local}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [services/status], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: another-account
      expression: request.userInfo.username != 'system:serviceaccount:{{ $account.namespace }}:{{ $account.name }}'
    - name: our-class
      expression: oldObject.spec.?loadBalancerClass.orValue('') == 'clusterset.local/route'
  validations:
    - message: only clusterset may take an address off a Service of the class clusterset.local/route
      expression: >-
        oldObject.?status.?loadBalancer.?ingress.orValue([]).all(old,
          object.?status.?loadBalancer.?ingress.orValue([]).exists(entry, entry.?ip == old.?ip))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: route.{{ include "clusterset.globalName" . }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
spec:
  policyName: route.{{ include "clusterset.globalName" . }}
  validationActions: [Deny]
{{- else if lookup "v1" "ServiceAccount" "kube-system" "svclb" }}
{{- fail "k3s's ServiceLB would wipe the addresses of allocate.route: turn admissionPolicy on, which stops that, or use allocate.mode service" }}
{{- end }}
{{- end }}
