{{/* This file holds what the DNS pods and the controller's pods have in common. */}}

{{- define "clusterset.image" -}}
{{- $tagged := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- compact (list $tagged .Values.image.digest) | join "@" | quote -}}
{{- end -}}

{{/* Takes a dict with the root context and the pods' own labels. Those labels win over podLabels, since selectors depend on them. */}}
{{- define "clusterset.podMetadata" -}}
labels: {{- merge (fromYaml .labels) (.root.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Renders the name of the chart's own PriorityClass, or nothing if no pod of the chart would use it. */}}
{{- define "clusterset.priorityClass" -}}
{{- $used := or (eq .Values.shape "deployment") (and .Values.controller.enabled (not .Values.controller.priorityClassName)) }}
{{- if and $used (dig "create" true (.Values.priorityClass | default dict)) (not .Values.priorityClassName) }}{{ include "clusterset.globalName" . }}{{ end }}
{{- end -}}

{{/*
Takes a dict with the root context, the pods' selector, and their "own" values, which win over the common ones.
An empty value is left out, as the API server would drop it and Git would then see drift.
*/}}
{{- define "clusterset.scheduling" -}}
{{- $defaults := dict "priorityClassName" (include "clusterset.priorityClass" .root) }}
{{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with coalesce (get $.own $key) (get $.root.Values $key) (get $defaults $key) }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- $.selector | nindent 8 }}
  {{- end }}
{{- end -}}

{{/* Writes each item of a list on a line of its own. */}}
{{- define "clusterset.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "clusterset.hubVolume" -}}
{{- if .Values.hub.server -}}
- name: hub
  projected:
    sources:
      - configMap: {name: {{ include "clusterset.name" . }}-hub}
      - serviceAccountToken: {path: token, audience: {{ .Values.hub.tokenAudience | quote }}, expirationSeconds: 3600}
{{- else -}}
- name: hub
  secret: {secretName: {{ .Values.hub.secretName | quote }}}
{{- end -}}
{{- end -}}

{{/* Renders the RBAC rules for the program that renews the hub's token and follows its CA. */}}
{{- define "clusterset.credentialRules" -}}
{{- with .Values.hub.secretName -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ . | quote }}], verbs: [get, update]}
{{ end -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [clusterset-hub-credential], verbs: [get, create, patch, update]}
{{- end -}}
