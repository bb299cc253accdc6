{{- define "clusterset.name" -}}
{{- ternary .Release.Name (printf "%s-clusterset" .Release.Name) (contains "clusterset" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* Objects outside any namespace must not collide between releases of one name. */}}
{{- define "clusterset.globalName" -}}
{{ include "clusterset.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "clusterset.selector" -}}
app.kubernetes.io/name: clusterset
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The version label is the image's tag, where that is a valid label value, so that a new chart with the old image restarts no pod. */}}
{{- define "clusterset.version" -}}
{{ regexFind "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$" (.Values.image.tag | default "") | default .Chart.AppVersion }}
{{- end -}}

{{- define "clusterset.labels" -}}
{{ include "clusterset.selector" . }}
app.kubernetes.io/version: {{ include "clusterset.version" . | quote }}
{{- end -}}

{{- define "clusterset.metadata" -}}
name: {{ include "clusterset.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "clusterset.labels" . | nindent 2 }}
{{- end -}}

{{- define "clusterset.globalMetadata" -}}
name: {{ include "clusterset.globalName" . }}
labels: {{- include "clusterset.labels" . | nindent 2 }}
{{- end -}}

{{/* Renders "true" if the controller is installed, and otherwise nothing. */}}
{{- define "clusterset.controllerEnabled" -}}
{{- if .Values.controller.enabled }}true{{ end -}}
{{- end -}}

{{/* The controller's pods have a name of their own, which keeps them out of the DNS Service. */}}
{{- define "clusterset.controllerSelector" -}}
app.kubernetes.io/name: clusterset-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "clusterset.controllerLabels" -}}
{{ include "clusterset.controllerSelector" . }}
app.kubernetes.io/version: {{ include "clusterset.version" . | quote }}
{{- end -}}

{{- define "clusterset.controllerMetadata" -}}
name: {{ include "clusterset.name" . }}-controller
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "clusterset.controllerLabels" . | nindent 2 }}
{{- end -}}

{{- define "clusterset.controllerGlobalMetadata" -}}
name: controller.{{ include "clusterset.globalName" . }}
labels: {{- include "clusterset.controllerLabels" . | nindent 2 }}
{{- end -}}

{{/* Renders "true" if the pods mount a kubeconfig for a hub, and otherwise nothing. */}}
{{- define "clusterset.hasHub" -}}
{{- if or .Values.hub.secretName .Values.hub.server }}true{{ end -}}
{{- end -}}

{{/* Renders the plugin's ServiceAccount as a list of one RBAC subject. */}}
{{- define "clusterset.subjects" -}}
{{- if eq .Values.shape "coredns" }}
- {kind: ServiceAccount, namespace: {{ .Values.coredns.namespace | quote }}, name: {{ .Values.coredns.serviceAccount | quote }}}
{{- else }}
- {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ include "clusterset.name" . }}}
{{- end }}
{{- end -}}

{{/* Helm reads a number in a values file as a float, which has 15 exact digits and prints as 1.23456789012e+11. */}}
{{- define "clusterset.text" -}}
{{- if not (kindIs "float64" .) }}{{ . }}
{{- else if or (ge . 1e15) (le . -1e15) }}{{ fail (printf "the number %.0f is too long for Helm to keep exactly: put it in quotes" .) }}
{{- else }}{{ int64 . }}
{{- end }}
{{- end -}}

{{/* Fails on a text that is not a CIDR. The plugin checks the rest, such as overlaps. */}}
{{- define "clusterset.checkCIDR" -}}
{{- $octet := "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])" }}
{{- $ipv4 := printf "^(%s[.]){3}%s/(3[0-2]|[12]?[0-9])$" $octet $octet }}
{{- $groups := "[0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{1,4})" }}
{{- $ipv6 := printf "^(%s{7}|(%s{0,6})?::(%s{0,6})?)/(12[0-8]|1[01][0-9]|[1-9]?[0-9])$" $groups $groups $groups }}
{{- if not (or (regexMatch $ipv4 .) (regexMatch $ipv6 .)) }}{{ fail (printf "%s is not a CIDR: write one like 243.0.0.0/16 or fd00:243::/64" .) }}{{ end }}
{{- if regexMatch $ipv4 . }}
{{- $parts := splitList "/" . }}
{{- $number := 0 }}
{{- range splitList "." (first $parts) }}{{ $number = add (mul $number 256) (atoi .) }}{{ end }}
{{- $size := 1 }}
{{- range until (int (sub 32 (atoi (last $parts)))) }}{{ $size = mul $size 2 }}{{ end }}
{{- if mod $number $size }}{{ fail (printf "%s has host bits set: write the range's first address" .) }}{{ end }}
{{- end }}
{{- end -}}

{{/* Renders a zone in lower case, without any scheme, port or final dot. */}}
{{- define "clusterset.zoneName" -}}
{{- regexReplaceAll "^[a-z0-9]+://|:[0-9]+$" (lower .) "" | trimSuffix "." }}
{{- end -}}

{{/* Renders the name of the first zone that is not a reverse zone. */}}
{{- define "clusterset.forwardZone" -}}
{{- $found := "" }}
{{- range .Values.zones }}
{{- $zone := include "clusterset.zoneName" . }}
{{- if not (or $found (contains "/" $zone) (hasSuffix ".arpa" $zone)) }}{{ $found = $zone }}{{ end }}
{{- end }}
{{- $found | default "clusterset.local" }}
{{- end -}}

{{/* Fails on a zone that would take names from the cluster's own domain. */}}
{{- define "clusterset.checkZones" -}}
{{- $domain := .Values.clusterDomain | lower | trimSuffix "." | printf ".%s" }}
{{- range .Values.zones }}
{{- $zone := include "clusterset.zoneName" . | printf ".%s" }}
{{- if or (hasSuffix $domain $zone) (hasSuffix $zone $domain) }}
{{- fail (printf "the zone %s would take names from the cluster's own domain, %s: remove it from zones, or correct clusterDomain" . (trimPrefix "." $domain)) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Renders the options of the plugin's Corefile block, one on each line. It fails on values that the plugin would refuse. */}}
{{- define "clusterset.options" -}}
{{- $allocate := .Values.allocate }}
{{- $pooled := has $allocate.mode (list "pool" "hub") }}
{{- include "clusterset.checkZones" . }}
{{- range $allocate.cidrs }}{{ include "clusterset.checkCIDR" . }}{{ end }}
{{- if ne $pooled (not (empty $allocate.cidrs)) }}{{ fail "allocate.cidrs is needed for modes pool and hub, and has no use in the others" }}{{ end }}
{{- if and $allocate.quarantine (not $pooled) }}{{ fail "allocate.quarantine needs allocate.mode pool or hub" }}{{ end }}
{{- if and $allocate.route (not $pooled) }}{{ fail "allocate.route needs allocate.mode pool or hub" }}{{ end }}
{{- if and $allocate.optIn (eq $allocate.mode "none") }}{{ fail "allocate.optIn needs an allocate.mode" }}{{ end }}
{{- if and (eq $allocate.mode "hub") (not (and .Values.clusterID (include "clusterset.hasHub" .))) }}{{ fail "allocate.mode hub needs clusterID and hub.secretName or hub.server" }}{{ end }}
{{- if and (eq $allocate.mode "hub") (eq .Values.shape "coredns") }}{{ fail "allocate.mode hub needs shape deployment, which mounts the hub's kubeconfig" }}{{ end }}
{{- if and .Values.namespaces .Values.namespaceLabels }}{{ fail "set namespaces or namespaceLabels, not both" }}{{ end -}}
ttl {{ .Values.ttl }}
{{- with .Values.clusterID }}
cluster_id {{ . }}
{{- end }}
{{- if and .Values.controller.enabled (eq .Values.shape "coredns") }}
controller_namespace {{ .Release.Namespace }}
{{- end }}
{{- with .Values.maxAnswers }}
max_answers {{ . }}
{{- end }}
{{- with .Values.namespaces }}
namespaces {{ join " " . }}
{{- end }}
{{- with .Values.namespaceLabels }}
namespace_labels {{ . }}
{{- end }}
{{- with .Values.labels }}
labels {{ . }}
{{- end }}
{{- if .Values.locality }}
locality
{{- end }}
{{- if .Values.clusterNames }}
cluster_names
{{- end }}
{{- with .Values.prefer }}
prefer {{ . }}
{{- end }}
{{- if .Values.submarinerGateways }}
submariner_gateways
{{- end }}
{{- if .Values.serviceMetrics }}
service_metrics
{{- end }}
{{- if ne $allocate.mode "none" }}
allocate {{ join " " $allocate.cidrs | default "service" }}
{{- end }}
{{- if $allocate.route }}
route
{{- end }}
{{- if $allocate.optIn }}
opt_in
{{- end }}
{{- with $allocate.quarantine }}
quarantine {{ . }}
{{- end }}
{{- if eq $allocate.mode "hub" }}
{{ printf "hub /etc/clusterset/hub/kubeconfig %s" .Values.hub.context | trim }}
{{- end }}
{{- end -}}
