{{- $hub := .Values.hub }}
{{- if and $hub.server $hub.secretName }}{{ fail "set hub.secretName or hub.server, not both" }}{{ end }}
{{- if and $hub.server $hub.context }}{{ fail "hub.context needs hub.secretName" }}{{ end }}
{{- if and $hub.server (not $hub.tokenAudience) }}{{ fail "hub.server needs hub.tokenAudience, or the hub would be sent tokens that this cluster's own API server takes" }}{{ end }}
{{- if and (not $hub.server) (or $hub.tokenAudience $hub.ca $hub.serverName $hub.proxyURL) }}{{ fail "hub.tokenAudience, ca, serverName and proxyURL need hub.server; with a Secret, give them to join or invite" }}{{ end }}
{{- if contains "PRIVATE KEY" ($hub.ca | default "") }}{{ fail "hub.ca has a private key: give only the certificates" }}{{ end }}
{{- if $hub.server }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "clusterset.name" . }}-hub
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: hub
    contexts:
      - name: hub
        context:
          cluster: hub
          user: hub
          namespace: {{ $hub.namespace | default "clusterset" | quote }}
          extensions:
            - name: clusterset.local
              extension: {format: 1, kind: federated, clusterID: {{ .Values.clusterID | quote }}}
    clusters:
      - name: hub
        cluster:
          server: {{ $hub.server | quote }}
          {{- with $hub.ca }}
          certificate-authority-data: {{ b64enc . }}
          {{- end }}
          {{- with $hub.serverName }}
          tls-server-name: {{ . | quote }}
          {{- end }}
          {{- with $hub.proxyURL }}
          proxy-url: {{ . | quote }}
          {{- end }}
    users:
      - name: hub
        user: {tokenFile: token}
{{- end }}
