{{/* Takes the root context and a list of components. */}}
{{- define "clawspan.ownPods" -}}
- podSelector:
    matchLabels:
      {{- include "clawspan.selector" (list (first .)) | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ toJson (last .) }}}
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- $grpc := list "bridge" "registry" "oauth" }}
{{- if $policy.enabled }}
{{- range $service, $own := include "clawspan.services" . | fromYaml }}
{{- $web := eq $service "web" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clawspan.metadata" (list $ $service) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clawspan.selector" (list $ $service) | nindent 6 }}
  {{- if and $web (ne $.Values.tls.mode "mesh") }}
  # The other services, and a mesh's sidecar, call hosts that the chart cannot know.
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 7700}]
      to:
        {{- include "clawspan.ownPods" (list $ $grpc) | nindent 8 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
  # A rule with an empty `from` would admit everyone, so an empty list leaves its rule out.
  ingress:
    {{- if not $web }}
    - ports: [{port: 7700}]
      from:
        {{- include "clawspan.ownPods" (list $ (append $grpc "web")) | nindent 8 }}
    {{- end }}
    {{- with ternary $policy.webFrom $policy.grpcFrom $web }}
    - ports: {{ ternary "[{port: 7780}, {port: 7781}]" "[{port: 7700}]" $web }}
      from: {{ toJson . }}
    {{- end }}
    {{- with $policy.metricsFrom }}
    - ports: [{port: 9464}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- if not .Values.redis.external.secretName }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clawspan.metadata" (list . "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clawspan.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        {{- include "clawspan.ownPods" (list . $grpc) | nindent 8 }}
{{- end }}
{{- end }}
