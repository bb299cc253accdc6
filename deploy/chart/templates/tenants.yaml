# Kubernetes adds these rules to its own roles, which are bound in each namespace. None can write an import.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: view.{{ include "clusterset.globalName" . }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceexports, serviceimports], verbs: [get, list, watch]}
{{- if .Values.tenantsExport }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: export.{{ include "clusterset.globalName" . }}
  labels: {{- include "clusterset.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [multicluster.x-k8s.io], resources: [serviceexports], verbs: [create, update, patch, delete, deletecollection]}
{{- end }}
