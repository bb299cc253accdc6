{{- $monitoring := .Values.monitoring }}
{{- if and $monitoring.serviceMonitor (eq .Values.shape "deployment") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
  {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "clusterset.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if and $monitoring.serviceMonitor .Values.controller.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
  {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "clusterset.controllerSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
  {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- $alerts := .Files.Get "files/alerts.yaml" | replace "clusterset.local." (printf "%s." (include "clusterset.forwardZone" .)) | fromYaml }}
{{- range $group := $alerts.groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- if or $.Values.controller.enabled (ne .alert "ClustersetControllerAbsent") }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "clusterset.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
    {{- merge (dict) $monitoring.labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  clusterset.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
