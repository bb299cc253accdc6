apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: clusterset-controller
  labels:
    app.kubernetes.io/managed-by: clusterset.local
  annotations:
    clusterset.local/holder: controller-0_k3v7q2ma
    clusterset.local/replicas: 10.1.0.4:9154 10.1.0.5:9154
    clusterset.local/drains: '{"format":1,"drains":{"one":{"drained":true,"stamp":1},"three/default/b":{"drained":true,"stamp":3},"two":{"drained":false,"stamp":2}}}'
    clusterset.local/handover: '{"format":1,"clusterID":"three","instance":"LJ2QW7XKM4R6TBZN3YCVAD5FHE","members":{"one":{"drainedHere":true},"three":{},"two":{"drain":{"drained":true,"stamp":7}}},"appliedHere":{"one":{"drained":true,"stamp":1}}}'
spec:
  holderIdentity: controller-0_k3v7q2ma
  leaseDurationSeconds: 10
  leaseTransitions: 2
  acquireTime: "2026-12-29T12:00:00.000000Z"
  renewTime: "2026-12-29T12:05:00.000000Z"
