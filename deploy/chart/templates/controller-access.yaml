{{- if include "clusterset.controllerEnabled" . }}
{{- $account := printf "%s-controller" (include "clusterset.name" .) }}
{{- $global := printf "controller.%s" (include "clusterset.globalName" .) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "clusterset.controllerGlobalMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, update, delete]}
  # OpenShift asks for this where a slice has addresses of the cluster's own ranges.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceexports], verbs: [get, list, watch]}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceexports/status, serviceimports/status], verbs: [patch]}
  - {apiGroups: [about.k8s.io], resources: [clusterproperties], resourceNames: [cluster.clusterset.k8s.io], verbs: [get]}
  - {apiGroups: [about.k8s.io], resources: [clusterproperties], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "clusterset.controllerGlobalMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $account }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusterset-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-state], verbs: [get, list, watch, update]}
  {{- if include "clusterset.hasHub" . }}
  {{- include "clusterset.credentialRules" . | nindent 2 }}
  {{- else }}
  # The cluster is its own hub.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $account }}}
{{- if .Values.admissionPolicy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "clusterset.controllerGlobalMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints: # with the API server's defaults, so that Git sees no drift
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["", discovery.k8s.io, coordination.k8s.io, multicluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [configmaps, events, endpointslices, leases, secrets, serviceimports, serviceimports/status]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: versions
      expression: '[dyn(object), dyn(oldObject)].filter(o, o != null)'
    - name: name
      expression: variables.versions[0].metadata.?name.orValue('')
    - name: service
      expression: variables.versions[0].metadata.?labels[?'kubernetes.io/service-name'].orValue('.')
    - name: own
      expression: "variables.resource == 'leases' ? 'clusterset-controller' : 'clusterset-state'"
  validations:
    - message: the controller may change only the imports that it made
      expression: >-
        variables.resource != 'serviceimports' || variables.versions.all(o,
          o.metadata.?annotations[?'clusterset.local/exports'].hasValue() ||
          o.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'controller.clusterset.local')
    - message: the controller may not write spec.ips or finalizers
      expression: >-
        variables.resource != 'serviceimports' || object == null || (oldObject == null ?
          !has(object.spec.ips) && !has(object.metadata.finalizers) :
          object.spec.?ips == oldObject.spec.?ips && object.metadata.?finalizers == oldObject.metadata.?finalizers)
    - message: the controller may change only its own slices
      expression: variables.resource != 'endpointslices' || variables.name.matches('[.]clusterset(-extend)?$')
    # No Service has a dot in its name.
    {{- if .Values.controller.extendServices }}
    - message: the controller may put a slice only behind the Service that its name begins with, and only as that Service's dependant
      expression: >-
        variables.resource != 'endpointslices' || object == null || variables.service.contains('.') ||
          (variables.name.endsWith('.clusterset-extend') && variables.name.startsWith(variables.service + '.') &&
          object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Service' && owner.name == variables.service))
    {{- else }}
    - message: the controller may put no slice behind a Service
      expression: variables.resource != 'endpointslices' || object == null || variables.service.contains('.')
    {{- end }}
    - message: the controller may change only its own Leases, its state and its hub objects
      expression: >-
        !(variables.resource in ['configmaps', 'leases']) || variables.name == variables.own ||
          variables.name.matches('^clusterset-(export|slice|member)[.]')
    {{- with .Values.clusterID }}
    - message: the controller may change only its own cluster's hub objects
      expression: >-
        !(variables.resource in ['configmaps', 'leases']) || variables.name == variables.own ||
          variables.name.matches('^clusterset-(member|(export|slice)[.][^.]+)[.]{{ . | replace "." "[.]" }}$')
    {{- end }}
    - message: the controller may make only plain Secrets, since Kubernetes would put an account's token in one of another type
      expression: variables.resource != 'secrets' || oldObject != null || object.type == 'Opaque'
    - message: the controller may put Events only on Services, exports, imports and its own state
      expression: >-
        variables.resource != 'events' || object == null || object.involvedObject.kind in ['Service', 'ServiceExport', 'ServiceImport'] ||
          (object.involvedObject.kind == 'ConfigMap' && object.involvedObject.name == 'clusterset-state')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "clusterset.controllerGlobalMetadata" . | nindent 2 }}
spec:
  policyName: {{ $global }}
  validationActions: [Deny]
{{- end }}
{{- end }}
