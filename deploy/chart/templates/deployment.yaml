{{- if eq .Values.shape "deployment" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
data:
  Corefile: |
    .:5353 {
        errors
        health :8080 {
            # A forwarder keeps its sockets, which lead here until the readiness probe has failed three times.
            lameduck 12s
        }
        ready :8181
        prometheus :9153
        reload
        {{- range .Values.extraDirectives }}
        {{- . | nindent 8 }}
        {{- end }}
        clusterset {{ join " " .Values.zones }} {
            state /var/lib/clusterset
            {{- include "clusterset.options" . | nindent 12 }}
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "clusterset.selector" . | nindent 6 }}
  template:
    metadata: {{- include "clusterset.podMetadata" (dict "root" . "labels" (include "clusterset.labels" .)) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "clusterset.name" . }}
      # The pods use the node's resolver, so that finding the hub does not depend on the cluster's DNS.
      dnsPolicy: Default
      {{- include "clusterset.scheduling" (dict "root" . "own" dict "selector" (include "clusterset.selector" .)) | trim | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.fsGroup }}
        fsGroup: {{ int . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coredns
          image: {{ include "clusterset.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - {name: dns, containerPort: 5353, protocol: UDP}
            - {name: dns-tcp, containerPort: 5353, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The binary carries this capability, as the stock one does, and cannot start without it.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: corefile, mountPath: /etc/coredns, readOnly: true}
            - {name: state, mountPath: /var/lib/clusterset}
            {{- if eq .Values.allocate.mode "hub" }}
            - {name: hub, mountPath: /etc/clusterset/hub, readOnly: true}
            {{- end }}
            {{- include "clusterset.items" .Values.extraVolumeMounts | indent 12 }}
      volumes:
        - name: corefile
          configMap: {name: {{ include "clusterset.name" . }}}
        - name: state
          {{- .Values.stateVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- if eq .Values.allocate.mode "hub" }}
        {{- include "clusterset.hubVolume" . | nindent 8 }}
        {{- end }}
        {{- include "clusterset.items" .Values.extraVolumes | indent 8 }}
---
{{- $type := .Values.service.type }}
apiVersion: v1
kind: Service
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $type }}
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  selector: {{- include "clusterset.selector" . | nindent 4 }}
  ports:
    - {name: dns, port: 53, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP}
{{- if ne $type "ClusterIP" }}
---
# The metrics stay inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "clusterset.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
spec:
  selector: {{- include "clusterset.selector" . | nindent 4 }}
  ports:
{{- end }}
    - {name: metrics, port: 9153, targetPort: metrics, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "clusterset.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "clusterset.selector" . | nindent 6 }}
{{- end }}
