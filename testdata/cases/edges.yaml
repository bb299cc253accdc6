# Names and addresses at the edges of the rules.
apiVersion: v1
kind: Namespace
metadata: {name: edge}
---
apiVersion: v1
kind: Namespace
metadata: {name: dark}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: six, namespace: edge}
spec: {type: Headless, ports: []}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: six-1
  namespace: edge
  labels: {multicluster.kubernetes.io/service-name: six, multicluster.kubernetes.io/source-cluster: EAST.Prod}
addressType: IPv6
ports: [{name: http, port: 80}]
endpoints:
  - {addresses: ["fd00:6::"]}
  - {addresses: ["fd00:6::2", "fd00:6::3"], hostname: both}
---
# One address, named in one service and not in another; one endpoint, ready in one slice and not in another.
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: a-dashed, namespace: edge}
spec: {type: Headless, ports: []}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: named, namespace: edge}
spec: {type: Headless, ports: []}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: a-dashed-1
  namespace: edge
  labels: {multicluster.kubernetes.io/service-name: a-dashed, multicluster.kubernetes.io/source-cluster: east}
addressType: IPv4
endpoints: [{addresses: [10.6.0.1]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: named-1
  namespace: edge
  labels: {multicluster.kubernetes.io/service-name: named, multicluster.kubernetes.io/source-cluster: east}
addressType: IPv4
ports: [{name: http, port: 80}]
endpoints: [{addresses: [10.6.0.1], hostname: p, conditions: {ready: false}}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: named-2
  namespace: edge
  labels: {multicluster.kubernetes.io/service-name: named, multicluster.kubernetes.io/source-cluster: east}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints: [{addresses: [10.6.0.1], hostname: p}]
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: odd-ports, namespace: edge}
spec:
  type: ClusterSetIP
  ips: ["243.0.2.1", "243.0.2.1"]
  ports: [{name: HTTP, port: 80}, {name: not a label, port: 81}, {name: zero, port: 0}, {name: signal, port: 82, protocol: SCTP}]
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: mapped, namespace: edge}
spec: {type: ClusterSetIP, ips: ["::ffff:243.0.2.2", "fe80::1%eth0"], ports: [{name: http, port: 80}]}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: shouting, namespace: edge}
spec: {type: ClusterSetIP, ips: ["255.255.255.255", "224.0.0.1"], ports: []}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: dot.ted, namespace: dark}
spec: {type: ClusterSetIP, ips: ["243.0.2.3"], ports: []}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: idle, namespace: dark}
spec: {type: Headless, ips: ["243.0.2.4"], ports: []}
---
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata: {name: long-long-long-long-long-long-long-long-long-long-long-long-lon, namespace: edge}
spec: {type: Headless, ports: []}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: long-1
  namespace: edge
  labels:
    multicluster.kubernetes.io/service-name: long-long-long-long-long-long-long-long-long-long-long-long-lon
    multicluster.kubernetes.io/source-cluster: east
addressType: IPv4
endpoints: [{addresses: [10.6.1.1]}]
---
# Lighthouse's broker copy of a slice.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: idle-1
  namespace: dark
  labels: {multicluster.kubernetes.io/service-name: idle, lighthouse.submariner.io/sourceNamespace: apps}
addressType: IPv4
endpoints: [{addresses: [10.6.2.1]}]
