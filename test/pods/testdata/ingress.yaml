# Traefik as an ingress controller, with a route to the Service web. The program comes from the machine, as there is no registry.
apiVersion: v1
kind: Namespace
metadata: {name: ingress}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: ingress}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: traefik, namespace: ingress}]
---
apiVersion: v1
kind: Pod
metadata: {name: traefik, namespace: ingress, labels: {app: traefik}}
spec:
  serviceAccountName: traefik
  terminationGracePeriodSeconds: 1
  containers:
    - name: traefik
      image: {{.BusyBox}}
      command: [/traefik, --providers.kubernetesingress, --entrypoints.web.address=:8000, --global.checknewversion=false]
      volumeMounts:
        - {name: program, mountPath: /traefik}
        - {name: libraries, mountPath: /lib}
        - {name: loader, mountPath: /lib64}
  volumes:
    - {name: program, hostPath: {path: TRAEFIK}}
    - {name: libraries, hostPath: {path: /usr/lib}}
    - {name: loader, hostPath: {path: /usr/lib64, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: ingress}
spec:
  selector: {app: traefik}
  ports: [{port: 80, targetPort: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: shop}
spec:
  rules:
    - http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]
