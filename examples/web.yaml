# A ClusterSetIP import without an address: the plugin assigns one.
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceImport
metadata:
  name: web
  namespace: demo
spec:
  type: ClusterSetIP
  ports:
    - {name: http, port: 80, protocol: TCP}
