# These are the chart's values for docs/tutorial.md. Each cluster also sets its own clusterID.
hub:
  secretName: hub # `kubectl clusterset join` has made this Secret.
allocate:
  mode: service # Each imported service gets an address that kube-proxy routes.
controller:
  enabled: true
  extendServices: true # A Service may ask for the other cluster's endpoints.
