# The application of docs/tutorial.md: a web server that says which cluster it runs in, and a pod to make requests from.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: demo
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: web
          image: docker.io/library/busybox:1.37
          command: [sh, -c, 'mkdir /www && echo "Hello from $CLUSTER" >/www/index.html && exec httpd -f -p 8080 -h /www']
          env:
            - name: CLUSTER
              valueFrom:
                configMapKeyRef: {name: cluster, key: name}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: demo
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Pod
metadata:
  name: client
  namespace: demo
spec:
  terminationGracePeriodSeconds: 2
  containers:
    - name: client
      image: docker.io/library/busybox:1.37
      command: [sleep, "86400"]
