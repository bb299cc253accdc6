# A headless import with pods in two clusters.
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata:
  name: db
  namespace: demo
spec:
  type: Headless
  ports:
    - {name: postgres, port: 5432, protocol: TCP}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-east
  namespace: demo
  labels:
    multicluster.kubernetes.io/service-name: db
    multicluster.kubernetes.io/source-cluster: east
addressType: IPv4
ports:
  - {name: postgres, port: 5432, protocol: TCP}
endpoints:
  - {addresses: [10.1.0.10], hostname: db-0}
  - {addresses: [10.1.0.11], hostname: db-1}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-west
  namespace: demo
  labels:
    multicluster.kubernetes.io/service-name: db
    multicluster.kubernetes.io/source-cluster: west
addressType: IPv4
ports:
  - {name: postgres, port: 5432, protocol: TCP}
endpoints:
  - {addresses: [10.2.0.10], hostname: db-0}
