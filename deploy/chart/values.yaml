# What to install:
#   deployment  a CoreDNS of its own, which the cluster's DNS forwards to
#   coredns     only the access, for the plugin inside the cluster's own CoreDNS
shape: deployment

# No image is published: build one with `make image` and push it to your registry.
image:
  repository: localhost/clusterset
  tag: "" # The default is the chart's appVersion.
  digest: "" # A digest, such as sha256:…, wins over the tag.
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
maxAnswers: 0 # 0 sets no limit.
namespaces: []
namespaceLabels: ""
labels: ""
locality: false
clusterNames: false
prefer: "" # The order of clusters for an import that gives none, such as local.
submarinerGateways: false
serviceMetrics: false # Count lookups by service, which makes one series for each import on each replica.
allocate:
  mode: none # One of none, service, pool and hub.
  cidrs: [] # Modes pool and hub take their addresses from these ranges.
  route: false # In modes pool and hub, have kube-proxy route the addresses.
  optIn: false
  quarantine: "" # How long a freed address stays unused. The default is 1h.

# How the pods connect to the hub. Mode hub and the controller use this.
hub:
  secretName: "" # The Secret from `kubectl clusterset join` or `invite`, or any other with the key "kubeconfig".
  context: ""
  # In place of a Secret, use a federated identity: the pods send tokens that this cluster issues, and that the hub trusts.
  server: "" # The hub's API server, as https://HOST:PORT.
  tokenAudience: ""
  ca: "" # The hub's CA, in PEM. The default is the image's roots.
  serverName: "" # A name in the hub's certificate, if that lacks the server's host.
  proxyURL: ""
  namespace: clusterset

# What this cluster is, besides its ClusterProperty objects, such as {region: eu}. The controller tells the other members.
# Put a number that starts with 0 in quotes, or YAML reads it as another number.
properties: {}

# The MCS controller, which turns ServiceExports into imports. It goes by clusterID, or else by the cluster's ClusterProperty,
# and uses the hub above, or else this cluster.
controller:
  enabled: false
  replicas: 2
  memberTimeout: "" # How long another member may be silent. The default is 40s.
  memberLimit: "" # How much memory another member's exports may take. The default is 128Mi.
  ipFamilies: [] # Which of IPv4 and IPv6 to import. The default is those of the cluster's Service ranges.
  namespaceLabels: "" # Export from, and import into, only the namespaces that match.
  acceptFrom: ["*"] # The IDs of the clusters to import from, where a namespace's annotation does not say. [] accepts none.
  dnsServer: "" # The IP:PORT that resolves load balancers' host names. The default is the cluster's DNS.
  checks: true # Connect to the other clusters' endpoints of each service that has the annotation clusterset.local/check.
  extendServices: false # Let a Service ask for the other clusters' endpoints. docs/security.md says what that permits.
  probe: # The members' controllers probe one another on TCP port 9154.
    enabled: true
    timeout: "" # How long another member may fail to answer. The default is 3s.
    service: false # Be probed through a Service, where other clusters cannot reach this one's pods.
    serviceType: LoadBalancer # Or NodePort.
    serviceAnnotations: {} # Use these to make a load balancer internal, or to state clusterset.local/endpoint-addresses.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Each of these that is set replaces the value of the same name below, for the controller's pods.
  # The two are not merged, so keep kubernetes.io/os in a nodeSelector if the cluster has Windows nodes.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Confines a writing account to our own objects, and to spec.ips and our annotations on imports.
admissionPolicy: true

# For shape coredns: the account that the cluster's CoreDNS runs as.
coredns:
  namespace: kube-system
  serviceAccount: coredns

# These values are for the DNS pods of the shape deployment.
replicas: 2
extraDirectives: [] # Further lines for the server block, such as "log".
resources:
  requests: {cpu: 100m, memory: 70Mi}
  limits: {memory: 170Mi}
stateVolume: {} # Any volume source that every replica can mount. The default is an emptyDir.
fsGroup: 0 # Set this to 65532 if only root can write to that volume.
service:
  type: ClusterIP # NodePort or LoadBalancer serves machines outside the cluster.
  annotations: {} # Use these to make a load balancer internal.
  clusterIP: "" # With a fixed address, the forwarding rule survives a reinstall.

# These values are for both the DNS pods and the controller's.
priorityClassName: "" # The default is the class below.
priorityClass:
  create: true # Make a class with the highest priority that is not the system's, since the cluster's DNS depends on these pods.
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
  serviceMonitor: false # Make a ServiceMonitor for the DNS pods and a PodMonitor for the controller, for the Prometheus Operator.
  alerts: false # Make a PrometheusRule.
  dashboard: false # Make a ConfigMap for Grafana's sidecar.
  labels: {} # These go on all the objects above.

# NetworkPolicies that let the pods do what they need, and nothing else. docs/security.md lists that.
# Each list of peers is in a NetworkPolicy's own syntax. An empty one allows any peer.
networkPolicy:
  enabled: false
  dnsClients: [] # Who may query the plugin. A cache on the nodes has the nodes' addresses.
  monitoring: [{namespaceSelector: {}}] # Who may scrape the metrics.
  apiServers: [] # This cluster's API server and the hub's, or the proxy that leads to the hub.
  apiServerPorts: [443, 6443, 8443] # These are the ports behind the Service "kubernetes", and those of the hub.
  members: [] # The other clusters' pods, nodes and load balancers.
  probePorts: [{port: 9154}, {port: 30000, endPort: 32767}] # Where the other members are probed. The second is for node ports.

# `helm test` looks a clusterset name up from a pod. This image needs BusyBox's sh and nslookup.
test:
  image: docker.io/library/busybox:1.37
