{{- $zone := include "clusterset.forwardZone" . }}
# This pod asks the cluster's DNS for a record that the plugin always has, as any application's pod would.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "clusterset.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: clusterset-test
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- with get $.Values $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    {{- /* OpenShift assigns the user itself, and refuses one that is outside the namespace's range. */}}
    {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
    runAsUser: 65532
    {{- end }}
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: lookup
      image: {{ (.Values.test).image | default "docker.io/library/busybox:1.37" | quote }}
      command: [sh, -c]
      args:
        - |
          nslookup -type=txt dns-version.{{ $zone }}. | grep 'text =' && exit
          echo 'The DNS of this cluster does not answer {{ $zone }}: run "kubectl clusterset diagnose".'
          exit 1
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 32Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
