{{/* Takes a dict with "ports", and with the peers as "from" or "to". A rule without peers allows any. */}}
{{- define "clusterset.rule" -}}
{{- $rule := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $rule $key $value }}{{ end }}{{ end -}}
- {{ toJson $rule }}
{{- end -}}

{{- if (.Values.networkPolicy).enabled }}
{{- /* With --reuse-values, Helm keeps an earlier release's defaults, which lack these. A rule without ports would allow all. */}}
{{- $policy := dict "apiServerPorts" (list 443 6443 8443) "monitoring" (list (dict "namespaceSelector" dict)) }}
{{- $_ := set $policy "probePorts" (list (dict "port" 9154) (dict "port" 30000 "endPort" 32767)) }}
{{- range $key, $value := .Values.networkPolicy }}{{ $_ := set $policy $key $value }}{{ end }}
{{- $metrics := dict "from" $policy.monitoring "ports" (list (dict "protocol" "TCP" "port" 9153)) }}
{{- $apiServerPorts := list }}
{{- range $policy.apiServerPorts }}{{ $apiServerPorts = append $apiServerPorts (dict "protocol" "TCP" "port" .) }}{{ end }}
{{- $apiServers := dict "to" $policy.apiServers "ports" $apiServerPorts }}
{{- if eq .Values.shape "deployment" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clusterset.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # The plugin answers queries, and serves its metrics.
    {{ include "clusterset.rule" (dict "from" $policy.dnsClients "ports" (list (dict "protocol" "UDP" "port" 5353) (dict "protocol" "TCP" "port" 5353))) }}
    {{ include "clusterset.rule" $metrics }}
  egress:
    # It watches the API server.
    {{ include "clusterset.rule" $apiServers }}
    {{- if eq .Values.allocate.mode "hub" }}
    # It looks the hub's name up at the node's resolver, which may be anywhere.
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    {{- end }}
{{- end }}
{{- if .Values.controller.enabled }}
{{- $probe := .Values.controller.probe }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clusterset.controllerSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # The controller serves its metrics.
    {{ include "clusterset.rule" $metrics }}
    {{- if $probe.enabled }}
    # It answers the other members' probes. Those that come through a Service have one of this cluster's own addresses.
    {{ include "clusterset.rule" (dict "from" (ternary list $policy.members $probe.service) "ports" (list (dict "protocol" "TCP" "port" 9154))) }}
    {{- end }}
  egress:
    # It watches this cluster's API server and the hub's.
    {{ include "clusterset.rule" $apiServers }}
    # It looks up the names of the hub and of load balancers. OpenShift's DNS pods listen on 5353.
    {{- $ownServerPort := regexFind "[0-9]+$" .Values.controller.dnsServer | default "53" | atoi }}
    - ports:
        {{- range uniq (list 53 5353 $ownServerPort) }}
        - {protocol: UDP, port: {{ . }}}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- if dig "checks" true .Values.controller }}
    # It probes the other members, and checks their endpoints, which may be on any TCP port.
    {{ include "clusterset.rule" (dict "to" $policy.members "ports" (list (dict "protocol" "TCP"))) }}
    {{- else if $probe.enabled }}
    {{- $probePorts := list }}
    {{- range $policy.probePorts }}{{ $probePorts = append $probePorts (merge (dict "protocol" "TCP") .) }}{{ end }}
    # It probes the other members.
    {{ include "clusterset.rule" (dict "to" $policy.members "ports" $probePorts) }}
    {{- end }}
{{- end }}
{{- end }}
