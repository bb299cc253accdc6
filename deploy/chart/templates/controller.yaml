{{- if .Values.controller.enabled }}
{{- if gt (len .Values.clusterID) 63 }}{{ fail "the controller needs a clusterID of at most 63 characters" }}{{ end }}
{{- $hub := include "clusterset.hasHub" . }}
{{- $probe := .Values.controller.probe }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "clusterset.controllerSelector" . | nindent 6 }}
  template:
    metadata: {{- include "clusterset.podMetadata" (dict "root" . "labels" (include "clusterset.controllerLabels" .)) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "clusterset.name" . }}-controller
      {{- include "clusterset.scheduling" (dict "root" . "own" .Values.controller "selector" (include "clusterset.controllerSelector" .)) | trim | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "clusterset.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/clusterset-controller]
          args:
            - --metrics-address=:9153
            - --health-address=:8080
            {{- if $probe.enabled }}
            - --probe-address=[$(POD_IP)]:9154
            {{- if $probe.service }}
            - --probe-service={{ include "clusterset.name" . }}-controller
            {{- end }}
            {{- with $probe.timeout }}
            - --probe-timeout={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.controller.extendServices }}
            - --extend-services
            {{- end }}
            {{- if not (dig "checks" true .Values.controller) }}
            - --checks=false
            {{- end }}
            {{- with .Values.clusterID }}
            - --cluster-id={{ . }}
            {{- end }}
            {{- range $key, $value := .Values.properties }}
            - {{ printf "--property=%s=%s" $key (include "clusterset.text" $value) | replace "$" "$$" | quote }}
            {{- end }}
            {{- with .Values.controller.ipFamilies }}
            - --ip-families={{ join "," . }}
            {{- end }}
            {{- with .Values.controller.dnsServer }}
            - --dns-server={{ . }}
            {{- end }}
            {{- with .Values.controller.memberTimeout }}
            - --member-timeout={{ . }}
            {{- end }}
            {{- with .Values.controller.memberLimit }}
            - --member-limit={{ . }}
            {{- end }}
            {{- with .Values.controller.namespaceLabels }}
            - {{ printf "--namespace-labels=%s" . | quote }}
            {{- end }}
            {{- $ids := list }}
            {{- range dig "acceptFrom" (list "*") .Values.controller }}{{ $ids = append $ids (include "clusterset.text" .) }}{{ end }}
            {{- $accepted := join "," $ids }}
            {{- if ne $accepted "*" }}
            {{- if contains "*" $accepted }}{{ fail "controller.acceptFrom has * beside IDs: write one or the other" }}{{ end }}
            - --accept-from={{ $accepted }}
            {{- end }}
            {{- if $hub }}
            - --hub-kubeconfig=/etc/clusterset/hub/kubeconfig
            {{- with .Values.hub.context }}
            - {{ printf "--hub-context=%s" . | quote }}
            {{- end }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9153, protocol: TCP}
          {{- if $probe.enabled }}
            - {name: probes, containerPort: 9154, protocol: TCP}
          {{- end }}
          {{- if or $probe.enabled .Values.extraEnv }}
          env:
            {{- if $probe.enabled }}
            - name: POD_IP
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}
            {{- end }}
            {{- include "clusterset.items" .Values.extraEnv | indent 12 }}
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if or $hub .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $hub }}
            - {name: hub, mountPath: /etc/clusterset/hub, readOnly: true}
            {{- end }}
            {{- include "clusterset.items" .Values.extraVolumeMounts | indent 12 }}
          {{- end }}
      {{- if or $hub .Values.extraVolumes }}
      volumes:
        {{- if $hub }}
        {{- include "clusterset.hubVolume" . | nindent 8 }}
        {{- end }}
        {{- include "clusterset.items" .Values.extraVolumes | indent 8 }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "clusterset.controllerSelector" . | nindent 6 }}
{{- if and $probe.enabled $probe.service }}
---
apiVersion: v1
kind: Service
metadata: {{- include "clusterset.controllerMetadata" . | nindent 2 }}
  {{- with $probe.serviceAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $probe.serviceType | default "LoadBalancer" }}
  # Probes must be answered by a controller that is not ready too, since the cluster's other pods may still serve.
  publishNotReadyAddresses: true
  selector: {{- include "clusterset.controllerSelector" . | nindent 4 }}
  ports:
    - {name: probes, port: 9154, targetPort: probes, protocol: TCP}
{{- end }}
{{- end }}
