{{- $mode := .Values.allocate.mode }}
{{- $subjects := include "clusterset.subjects" . }}
{{- if ne .Values.shape "coredns" }}
{{- range fromYamlArray $subjects }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "clusterset.labels" $ | nindent 4 }}
  {{- with ($.Values.serviceAccount).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "clusterset.globalMetadata" . | nindent 2 }}
rules:
{{- if eq $mode "pool" }}
  - {apiGroups: [networking.k8s.io], resources: [ipaddresses], verbs: [list, watch, create, patch, delete]}
{{- end }}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- if not .Values.clusterID }}
  - {apiGroups: [about.k8s.io], resources: [clusterproperties], resourceNames: [cluster.clusterset.k8s.io], verbs: [get]}
  {{- end }}
  {{- if .Values.namespaceLabels }}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.submarinerGateways }}
  - {apiGroups: [submariner.io], resources: [gateways], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.locality }}
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list, watch]}
  {{- end }}
  {{- if ne $mode "none" }}
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceimports], verbs: [get, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
  {{- if or (eq $mode "service") .Values.allocate.route }}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create, update, delete]}
  # OpenShift asks for this where a slice has addresses of the cluster's own ranges.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create]}
  {{- end }}
  {{- if .Values.allocate.route }}
  - {apiGroups: [""], resources: [services/status], verbs: [update]}
  {{- end }}
  {{- if has $mode (list "pool" "hub") }}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "clusterset.globalMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "clusterset.globalName" . }}}
subjects: {{- trim $subjects | nindent 2 }}
{{- if ne $mode "none" }}
{{- $namespace := (first (fromYamlArray $subjects)).namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ $namespace | quote }}
  {{- include "clusterset.globalMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [clusterset-allocator], verbs: [get, update]}
  {{- if eq $mode "hub" }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-allocator-state], verbs: [get, list, watch, update]}
  {{- end }}
  {{- if and (eq $mode "hub") (include "clusterset.controllerEnabled" .) }}
  # The cluster state says whether another cluster has used this one's ID.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-state], verbs: [get]}
  # The controller keeps the hub's credential.
  - {apiGroups: [""], resources: [secrets], resourceNames: [clusterset-hub-credential], verbs: [get]}
  {{- else if eq $mode "hub" }}
  {{- include "clusterset.credentialRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ $namespace | quote }}
  {{- include "clusterset.globalMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "clusterset.globalName" . }}}
subjects: {{- trim $subjects | nindent 2 }}
{{- end }}
{{- if include "clusterset.controllerEnabled" . }}
{{- $name := printf "%s-state" (include "clusterset.name" .) }}
---
# The plugin watches the cluster state, so that one write fails every service over.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [clusterset-state], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- trim $subjects | nindent 2 }}
{{- end }}
