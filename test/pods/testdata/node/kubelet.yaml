apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: {{.Dir}}/pki/ca.crt
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
resolvConf: {{.Dir}}/resolv.conf
volumePluginDir: /run/volume-plugins
# How soon a pod gets a changed ConfigMap or Secret. The default is a minute.
syncFrequency: 3s

# The node shares its machine, so it manages none of that machine's resources.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard:
  nodefs.available: 0%
failSwapOn: false
featureGates:
  KubeletInUserNamespace: true
imageGCHighThresholdPercent: 100
oomScoreAdj: 0
