# The two clusters have different pod ranges, so that each can route to the other's pods.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: east
networking:
  podSubnet: 10.244.0.0/23
