# This exports the Service of the same name. Its traffic goes to west while west can serve it, and to east otherwise.
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceExport
metadata:
  name: web
  namespace: demo
spec:
  exportedAnnotations:
    clusterset.local/prefer: "cluster=west, cluster=east"
