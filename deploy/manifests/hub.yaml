# Rendered from deploy/chart by `make manifests`, with: --set shape=hub --set members={east,west}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterset-hub-east
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterset-hub-west
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [networking.k8s.io], resources: [ipaddresses], verbs: [list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: clusterset-hub.clusterset}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-hub-east}
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-hub-west}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "clusterset"
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "clusterset"
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clusterset-hub.clusterset}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-hub-east}
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-hub-west}
---
# RBAC cannot limit access by label or by field. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints: # with the API server's defaults, so that Git sees no drift
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["", discovery.k8s.io, networking.k8s.io, coordination.k8s.io, multicluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [services, services/status, configmaps, events, endpointslices, ipaddresses, leases, secrets, serviceimports]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: our-account
      expression: 'request.userInfo.username in ["system:serviceaccount:clusterset:clusterset-hub-east","system:serviceaccount:clusterset:clusterset-hub-west"]'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: versions
      expression: '[dyn(object), dyn(oldObject)].filter(o, o != null)'
    - name: annotations
      expression: variables.versions.map(o, o.metadata.?annotations.orValue({}))
  validations:
    - message: a member may write only its own exports, slices, quarantine and Lease
      expression: >-
        !(variables.resource in ['configmaps', 'leases']) || variables.versions.all(o,
          [request.userInfo.username.substring(48)].all(member,
            variables.resource == 'leases' ? o.metadata.name == 'clusterset-member.' + member :
            o.metadata.name.startsWith('clusterset-quarantine.') ? o.metadata.name == 'clusterset-quarantine.' + member :
            !o.metadata.name.matches('^clusterset-(export|slice)[.].*[.]') || o.metadata.name.split('.', 3)[2] == member))
    - message: clusterset may change only objects that carry its label
      expression: >-
        variables.resource in ['serviceimports', 'events', 'secrets'] || variables.versions.all(o,
          ['app.kubernetes.io/managed-by', 'ipaddress.kubernetes.io/managed-by'].exists(key, o.metadata.?labels[?key].orValue('') == 'clusterset.local'))
    - message: clusterset may make only plain ClusterIP Services, without a selector, named clusterset-*
      expression: >-
        variables.resource != 'services' || object == null || (object.metadata.name.startsWith('clusterset-') &&
          object.spec.type == 'ClusterIP' && !has(object.spec.selector) && !has(object.spec.externalIPs))
    - message: clusterset may put endpoints only behind its own Services
      expression: >-
        variables.resource != 'endpointslices' || object == null ||
          (object.metadata.?labels[?'kubernetes.io/service-name'].orValue('').matches('^clusterset-.*-[0-9a-f]{10}$') &&
          !object.metadata.?labels[?'multicluster.kubernetes.io/service-name'].hasValue())
    - message: clusterset may make only plain Secrets, since Kubernetes would put an account's token in one of another type
      expression: variables.resource != 'secrets' || oldObject != null || object.type == 'Opaque'
    - message: clusterset may put Events only on imports
      expression: variables.resource != 'events' || object == null || object.involvedObject.kind == 'ServiceImport'
    - message: clusterset may change only spec.ips and its own annotations on an import
      expression: >-
        variables.resource != 'serviceimports' || (request.operation == 'UPDATE' &&
          object.metadata.?labels == oldObject.metadata.?labels &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          variables.versions.all(o, o.spec.all(key, key == 'ips' || object.spec[?key] == oldObject.spec[?key])) &&
          variables.annotations.all(set, set.all(key, key in ['clusterset.local/derived-service', 'clusterset.local/addresses', 'clusterset.local/weighted-addresses', 'clusterset.local/routing'] ||
            (key == 'multicluster.kubernetes.io/derived-service' && set[key].matches('^clusterset-.*-[0-9a-f]{10}$')) ||
            variables.annotations[0][?key] == variables.annotations[1][?key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: clusterset-hub.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset-hub"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: clusterset-hub.clusterset
  validationActions: [Deny]
