import:
  metadata:
    annotations:
      clusterset.local/exports: '{"format":1,"members":[{"id":"east","created":10,"service":0},{"id":"west","created":20,"stamp":7,"service":0}],"services":[{"headless":true,"labels":{"tier":"web"}}],"labels":["tier"]}'
slice:
  metadata:
    namespace: demo
    name: web.west.prod.0123456789abcdef0123.clusterset
    annotations:
      clusterset.local/origin: '{"stamp":7,"ports":[{"name":"web","protocol":"TCP","number":8080}]}'
  addressType: IPv4
