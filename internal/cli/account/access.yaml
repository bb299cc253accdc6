# What `join` and `invite` make on the hub for one member. The policy comes before the access that it confines.
# The API server's defaults are written out, so that a tool that applies this from Git sees no drift.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{.Account}}
  namespace: "{{.Namespace}}"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: clusterset-member.{{.ID}}.{{.Namespace}}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["", coordination.k8s.io, networking.k8s.io]
        apiVersions: ["*"]
        resources: [configmaps, leases, ipaddresses, serviceaccounts/token]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: this-member
      expression: {{quote .IsMember}}
  variables:
    - name: resource
      expression: request.resource.resource
    - name: versions
      expression: '[dyn(object), dyn(oldObject)].filter(o, o != null)'
    - name: name
      expression: variables.versions[0].metadata.?name.orValue('')
  validations:
    - message: a member may write only its own Lease, and no drain mark
      expression: variables.resource != 'leases' || variables.name == 'clusterset-member.{{.ID}}'
    - message: a member may write only its own exports, slices and quarantine, and the shared ledger
      expression: >-
        variables.resource != 'configmaps' || variables.name == 'clusterset-pool' || variables.name.startsWith('clusterset.') ||
          variables.name == 'clusterset-quarantine.{{.ID}}' ||
          (variables.name.matches('^clusterset-(export|slice)[.].*[.]') && variables.name.split('.', 3)[2] == '{{.ID}}')
    - message: a member may change only objects that carry our label, and have no finalizer
      expression: >-
        variables.resource == 'serviceaccounts' || variables.versions.all(o, !has(o.metadata.finalizers) &&
          ['app.kubernetes.io/managed-by', 'ipaddress.kubernetes.io/managed-by'].exists(key, o.metadata.?labels[?key].orValue('') == 'clusterset.local'))
    - message: a member's token may last a week at most
      expression: variables.resource != 'serviceaccounts' || variables.versions[0].spec.expirationSeconds <= {{.LongestSeconds}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: clusterset-member.{{.ID}}.{{.Namespace}}
spec:
  policyName: clusterset-member.{{.ID}}.{{.Namespace}}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterset-member.{{.ID}}
  namespace: "{{.Namespace}}"
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, update]}
  {{- if not .Users}}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{.Account}}], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{.Invitation}}], verbs: [delete]}
  {{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterset-member.{{.ID}}
  namespace: "{{.Namespace}}"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clusterset-member.{{.ID}}}
subjects:
  - {kind: ServiceAccount, namespace: "{{.Namespace}}", name: {{.Account}}}
  {{- range .Users}}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{quote .}}}
  {{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: clusterset-member.{{.ID}}.{{.Namespace}}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ipaddresses], verbs: [list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterset-member.{{.ID}}.{{.Namespace}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: clusterset-member.{{.ID}}.{{.Namespace}}}
subjects:
  - {kind: ServiceAccount, namespace: "{{.Namespace}}", name: {{.Account}}}
  {{- range .Users}}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{quote .}}}
  {{- end}}
