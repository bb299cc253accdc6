{{- if include "clusterset.priorityClass" . }}
# The class system-cluster-critical will not do, since GKE refuses it outside kube-system unless the namespace has a quota for it.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{- include "clusterset.globalMetadata" . | nindent 2 }}
value: 1000000000
preemptionPolicy: PreemptLowerPriority
description: The cluster's DNS forwards to these pods, and failover depends on them.
{{- end }}
