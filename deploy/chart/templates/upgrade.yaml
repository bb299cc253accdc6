{{- /* Rendering nothing for this shape would have Helm delete the members' accounts, and so end their tokens. */}}
{{- if eq .Values.shape "hub" }}
{{- $namespace := .Release.Namespace }}
{{- $kinds := "rolebinding,role,clusterrolebinding,clusterrole,validatingadmissionpolicybinding,validatingadmissionpolicy" }}
{{- $lines := list "shape=hub has been removed. Do not uninstall this release, which would delete the members' accounts. Run this on the hub:" }}
{{- $lines = append $lines (printf "kubectl -n %s delete secret -l owner=helm,name=%s" $namespace .Release.Name) }}
{{- range .Values.members | default (list "MEMBER") }}
{{- $lines = append $lines (printf "kubectl clusterset invite %s --hub-namespace %s --dry-run -o yaml | kubectl apply -f -" . $namespace) }}
{{- end }}
{{- $lines = append $lines (printf "kubectl -n %s delete --ignore-not-found %s %s" $namespace $kinds (include "clusterset.globalName" .)) }}
{{- fail (join "\n  " $lines) }}
{{- end }}
