# Rendered from deploy/chart by `make manifests`, with: --set allocate.mode=service --set controller.enabled=true --set clusterID=east
---
# The class system-cluster-critical will not do, since GKE refuses it outside kube-system unless the namespace has a quota for it.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
value: 1000000000
preemptionPolicy: PreemptLowerPriority
description: The cluster's DNS forwards to these pods, and failover depends on them.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clusterset-controller
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterset-controller
      app.kubernetes.io/instance: "clusterset"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clusterset
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterset
      app.kubernetes.io/instance: "clusterset"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterset-controller
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterset
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: clusterset
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
data:
  Corefile: |
    .:5353 {
        errors
        health :8080 {
            # A forwarder keeps its sockets, which lead here until the readiness probe has failed three times.
            lameduck 12s
        }
        ready :8181
        prometheus :9153
        reload
        clusterset clusterset.local {
            state /var/lib/clusterset
            ttl 5
            cluster_id east
            allocate service
        }
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: controller.clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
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
kind: ClusterRole
metadata:
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [get, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, update, delete]}
  # OpenShift asks for this where a slice has addresses of the cluster's own ranges.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
---
# Kubernetes adds these rules to its own roles, which are bound in each namespace. None can write an import.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: view.clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceexports, serviceimports], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: controller.clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: controller.clusterset.clusterset}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: clusterset.clusterset}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterset-controller
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusterset-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-state], verbs: [get, list, watch, update]}
  # The cluster is its own hub.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "clusterset"
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusterset-allocator], verbs: [get, update]}
---
# The plugin watches the cluster state, so that one write fails every service over.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterset-state
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-state], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterset-controller
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clusterset-controller}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "clusterset"
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clusterset.clusterset}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterset-state
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clusterset-state}
subjects:
  - {kind: ServiceAccount, namespace: "clusterset", name: clusterset}
---
apiVersion: v1
kind: Service
metadata:
  name: clusterset
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
    - {name: metrics, port: 9153, targetPort: metrics, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clusterset-controller
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterset-controller
      app.kubernetes.io/instance: "clusterset"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: clusterset
        app.kubernetes.io/name: clusterset-controller
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: clusterset-controller
      priorityClassName: "clusterset.clusterset"
      nodeSelector: {"kubernetes.io/os":"linux"}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterset-controller
              app.kubernetes.io/instance: "clusterset"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterset-controller
              app.kubernetes.io/instance: "clusterset"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "localhost/clusterset:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [/clusterset-controller]
          args:
            - --metrics-address=:9153
            - --health-address=:8080
            - --probe-address=[$(POD_IP)]:9154
            - --cluster-id=east
          ports:
            - {name: metrics, containerPort: 9153, protocol: TCP}
            - {name: probes, containerPort: 9154, protocol: TCP}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}            
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clusterset
  namespace: "clusterset"
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterset
      app.kubernetes.io/instance: "clusterset"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: clusterset
        app.kubernetes.io/name: clusterset
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: clusterset
      # The pods use the node's resolver, so that finding the hub does not depend on the cluster's DNS.
      dnsPolicy: Default
      priorityClassName: "clusterset.clusterset"
      nodeSelector: {"kubernetes.io/os":"linux"}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterset
              app.kubernetes.io/instance: "clusterset"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterset
              app.kubernetes.io/instance: "clusterset"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coredns
          image: "localhost/clusterset:0.3.0"
          imagePullPolicy: IfNotPresent
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - {name: dns, containerPort: 5353, protocol: UDP}
            - {name: dns-tcp, containerPort: 5353, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 2
          resources:
            limits:
              memory: 170Mi
            requests:
              cpu: 100m
              memory: 70Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The binary carries this capability, as the stock one does, and cannot start without it.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: corefile, mountPath: /etc/coredns, readOnly: true}
            - {name: state, mountPath: /var/lib/clusterset}            
      volumes:
        - name: corefile
          configMap: {name: clusterset}
        - name: state
          emptyDir: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: controller.clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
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
      expression: request.userInfo.username == 'system:serviceaccount:clusterset:clusterset-controller'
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
    - message: the controller may put no slice behind a Service
      expression: variables.resource != 'endpointslices' || object == null || variables.service.contains('.')
    - message: the controller may change only its own Leases, its state and its hub objects
      expression: >-
        !(variables.resource in ['configmaps', 'leases']) || variables.name == variables.own ||
          variables.name.matches('^clusterset-(export|slice|member)[.]')
    - message: the controller may change only its own cluster's hub objects
      expression: >-
        !(variables.resource in ['configmaps', 'leases']) || variables.name == variables.own ||
          variables.name.matches('^clusterset-(member|(export|slice)[.][^.]+)[.]east$')
    - message: the controller may make only plain Secrets, since Kubernetes would put an account's token in one of another type
      expression: variables.resource != 'secrets' || oldObject != null || object.type == 'Opaque'
    - message: the controller may put Events only on Services, exports, imports and its own state
      expression: >-
        variables.resource != 'events' || object == null || object.involvedObject.kind in ['Service', 'ServiceExport', 'ServiceImport'] ||
          (object.involvedObject.kind == 'ConfigMap' && object.involvedObject.name == 'clusterset-state')
---
# RBAC cannot limit access by label or by field. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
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
      expression: 'request.userInfo.username in ["system:serviceaccount:clusterset:clusterset"]'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: versions
      expression: '[dyn(object), dyn(oldObject)].filter(o, o != null)'
    - name: annotations
      expression: variables.versions.map(o, o.metadata.?annotations.orValue({}))
  validations:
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
    - message: clusterset may write no ConfigMap but the one with its memory of the hub
      expression: variables.resource != 'configmaps' || variables.versions.all(o, o.metadata.?name.orValue('') == 'clusterset-allocator-state')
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
  name: controller.clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset-controller
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: controller.clusterset.clusterset
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: clusterset.clusterset
  validationActions: [Deny]
