metadata:
  name: 243.0.0.2
  labels:
    app.kubernetes.io/managed-by: clusterset.local
    ipaddress.kubernetes.io/managed-by: clusterset.local
    clusterset.local/hub: clusterset
  annotations:
    clusterset.local/format: "1"
    clusterset.local/state: resting
    clusterset.local/preset: "true"
    clusterset.local/released: "2026-12-25T07:30:00Z"
    clusterset.local/fence: 2/412
spec:
  parentRef: {group: multicluster.x-k8s.io, resource: serviceimports, namespace: demo, name: old}
