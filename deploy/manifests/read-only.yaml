# Rendered from deploy/chart by `make manifests`, with: its defaults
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
        }
    }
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
  - {apiGroups: [about.k8s.io], resources: [clusterproperties], resourceNames: [cluster.clusterset.k8s.io], verbs: [get]}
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
  name: clusterset.clusterset
  labels:
    app.kubernetes.io/name: clusterset
    app.kubernetes.io/instance: "clusterset"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: clusterset.clusterset}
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
