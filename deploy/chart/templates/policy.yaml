{{- if and .Values.admissionPolicy (ne .Values.allocate.mode "none") }}
{{- $users := list }}
{{- range include "clusterset.subjects" . | fromYamlArray }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" .namespace .name) }}
{{- end }}
# RBAC cannot limit access by label or by field. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "clusterset.globalMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints: # with the API server's defaults, so that Git sees no drift
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: ["", discovery.k8s.io, networking.k8s.io, coordination.k8s.io, multicluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [services, services/status, configmaps, events, endpointslices, ipaddresses, leases, secrets, serviceimports]
        operations: [CREATE, UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: our-account
      expression: 'request.userInfo.username in {{ toJson $users }}'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: versions
      expression: '[dyn(object), dyn(oldObject)].filter(o, o != null)'
    - name: annotations
      expression: variables.versions.map(o, o.metadata.?annotations.orValue({}))
  validations:
    - message: clusterset may change only objects that carry its label
      expression: >-
        variables.resource in ['serviceimports', 'events', 'secrets'] || variables.versions.all(o,
          ['app.kubernetes.io/managed-by', 'ipaddress.kubernetes.io/managed-by'].exists(key, o.metadata.?labels[?key].orValue('') == 'clusterset.local'))
    {{- if .Values.allocate.route }}
    - message: clusterset may make only Services of its own load-balancer class or for a weighted cluster, without a selector or node ports, named clusterset-*
      expression: >-
        variables.resource != 'services' || object == null || (object.metadata.name.startsWith('clusterset-') &&
          ((object.spec.type == 'ClusterIP' && object.metadata.?labels[?'clusterset.local/weighted'].hasValue()) ||
            (object.spec.type == 'LoadBalancer' && object.spec.?loadBalancerClass.orValue('') == 'clusterset.local/route' &&
            !object.spec.allocateLoadBalancerNodePorts && object.spec.ports.all(port, !has(port.nodePort)) &&
            object.spec.externalTrafficPolicy == 'Cluster')) &&
          !has(object.spec.selector) && !has(object.spec.externalIPs) && !has(object.spec.loadBalancerIP))
    # One that it has already may stay, since an import keeps its address when the pool shrinks.
    - message: clusterset may put only the pool's addresses on a Service
      expression: >-
        variables.resource != 'services' || object == null || object.?status.?loadBalancer.?ingress.orValue([]).all(entry,
          has(entry.ip) && !has(entry.hostname) && ({{ toJson .Values.allocate.cidrs }}.exists(pool, cidr(pool).containsIP(string(entry.ip))) ||
            (oldObject != null && oldObject.?status.?loadBalancer.?ingress.orValue([]).exists(old, old.?ip == entry.?ip))))
    {{- else }}
    - message: clusterset may make only plain ClusterIP Services, without a selector, named clusterset-*
      expression: >-
        variables.resource != 'services' || object == null || (object.metadata.name.startsWith('clusterset-') &&
          object.spec.type == 'ClusterIP' && !has(object.spec.selector) && !has(object.spec.externalIPs))
    {{- end }}
    - message: clusterset may put endpoints only behind its own Services
      expression: >-
        variables.resource != 'endpointslices' || object == null ||
          (object.metadata.?labels[?'kubernetes.io/service-name'].orValue('').matches('^clusterset-.*-[0-9a-f]{10}$') &&
          !object.metadata.?labels[?'multicluster.kubernetes.io/service-name'].hasValue())
    - message: clusterset may write no ConfigMap but the one with its memory of the hub
      expression: variables.resource != 'configmaps' || variables.versions.all(o, o.metadata.?name.orValue('') == 'clusterset-allocator-state')
    - message: clusterset may make only plain Secrets, since Kubernetes would put an account's token in one of another type
      expression: variables.resource != 'secrets' || oldObject != null || object.type == 'Opaque'
    - message: clusterset may put Events only on imports
      expression: variables.resource != 'events' || object == null || object.involvedObject.kind == 'ServiceImport'
    - message: clusterset may change only spec.ips and its own annotations on an import
      expression: >-
        variables.resource != 'serviceimports' || (request.operation == 'UPDATE' &&
          object.metadata.?labels == oldObject.metadata.?labels &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          variables.versions.all(o, o.spec.all(key, key == 'ips' || object.spec[?key] == oldObject.spec[?key])) &&
          variables.annotations.all(set, set.all(key, key in ['clusterset.local/derived-service', 'clusterset.local/addresses', 'clusterset.local/weighted-addresses', 'clusterset.local/routing'] ||
            (key == 'multicluster.kubernetes.io/derived-service' && set[key].matches('^clusterset-.*-[0-9a-f]{10}$')) ||
            variables.annotations[0][?key] == variables.annotations[1][?key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "clusterset.globalMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "clusterset.globalName" . }}
  validationActions: [Deny]
{{- end }}
