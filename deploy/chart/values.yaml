# What to install:
#   deployment  a CoreDNS of its own, which the cluster's DNS forwards to
#   coredns     only the access, for the plugin inside the cluster's own CoreDNS
#   hub         only members' accounts on a hub, which `kubectl clusterset join` can make instead
shape: deployment

# No image is published: build one with `make image` and push it to your registry.
image:
  repository: localhost/clusterset
  tag: "" # the chart's appVersion
  digest: "" # such as sha256:…, which then decides
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Install the MCS CRDs, which `kubectl clusterset join` does otherwise. They stay after an uninstall.
crds:
  install: false

# Let a namespace's admin and edit roles make ServiceExports. Whoever can export a name gets its traffic from every member.
tenantsExport: false

# The domain of the cluster's own Services. No zone may lie in it or around it.
clusterDomain: cluster.local

# These become the Corefile options of the same names.
zones: [clusterset.local]
clusterID: ""
ttl: 5
maxAnswers: 0 # no cap
namespaces: []
namespaceLabels: ""
labels: ""
locality: false
clusterNames: false
prefer: "" # the tiers of an import that has none, such as local
submarinerGateways: false
allocate:
  mode: none # none, service, pool or hub
  cidrs: [] # for pool and hub
  route: false # for pool and hub: have kube-proxy route their addresses
  optIn: false
  quarantine: "" # 1h

# The way to the hub, for mode hub and the controller.
hub:
  secretName: "" # the Secret from `kubectl clusterset join` or `invite`, or any with the key "kubeconfig"
  context: ""
  # Or a federated identity: the pods send tokens that this cluster issues, and that the hub trusts.
  server: "" # https://HOST:PORT
  tokenAudience: ""
  ca: "" # PEM; the image's roots if unset
  serverName: "" # in its certificate, if not its host's
  proxyURL: ""
  namespace: clusterset

# What this cluster is, besides its ClusterProperty objects, such as {region: eu}. The controller tells the other members.
# Put a number that starts with 0 in quotes, or YAML reads it as another number.
properties: {}

# The MCS controller, which turns ServiceExports into imports. It goes by clusterID, or else by the cluster's ClusterProperty,
# and uses the hub above, or else this cluster. For shape hub, enabled only grants the members' controllers their access.
controller:
  enabled: false
  replicas: 2
  memberTimeout: "" # how long another member may be silent; 40s
  memberLimit: "" # how much memory another member's exports may take; 128Mi
  ipFamilies: [] # to import, of IPv4 and IPv6; those of the Service ranges
  namespaceLabels: "" # export from, and import into, matching namespaces only
  acceptFrom: ["*"] # the IDs of the clusters to import from, where a namespace's annotation does not say; [] is none
  dnsServer: "" # IP:PORT, for load balancers' host names; the cluster's DNS
  probe: # the members' controllers probe one another on TCP port 9154
    enabled: true
    timeout: "" # how long another member may fail to answer; 3s
    service: false # be probed through a load balancer, where other clusters cannot reach this one's pods
    serviceAnnotations: {} # such as the one that makes it internal
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}

# Confines a writing account to our own objects, and to spec.ips and our annotations on imports.
admissionPolicy: true

# For shape coredns: the account that the cluster's CoreDNS runs as.
coredns:
  namespace: kube-system
  serviceAccount: coredns

# For shape hub: the members' cluster IDs. Each gets a ServiceAccount.
members: []

# The rest is for shape deployment. The controller shares those from priorityClassName on.
replicas: 2
extraDirectives: [] # further lines for the server block, such as "log"
resources:
  requests: {cpu: 100m, memory: 70Mi}
  limits: {memory: 170Mi}
stateVolume: {} # any volume source that every replica can mount; an emptyDir if unset
fsGroup: 0 # set it to 65532 if only root can write to that volume
service:
  type: ClusterIP # NodePort or LoadBalancer serves machines outside the cluster
  annotations: {} # such as the one that makes a load balancer internal
  clusterIP: "" # fix it, and the forwarding rule survives a reinstall
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  annotations: {}

monitoring:
  serviceMonitor: false # these two need the Prometheus Operator
  alerts: false
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # for all three
