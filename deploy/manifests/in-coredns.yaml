# Rendered from deploy/chart by `make manifests`, with: --set shape=coredns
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
  - {kind: ServiceAccount, namespace: "kube-system", name: "coredns"}
