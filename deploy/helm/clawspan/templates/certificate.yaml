{{- $name := include "clawspan.name" . }}
{{- $names := list "localhost" }}
{{- $addresses := list "127.0.0.1" }}
{{- range .Values.tls.extraNames }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- else }}
{{- $names = append $names . }}
{{- end }}
{{- end }}
{{- range list "bridge" "registry" "oauth" "web" "redis" }}
{{- $inside := printf "%s-%s.%s" $name . $.Release.Namespace }}
{{- $names = concat $names (list (printf "%s-%s" $name .) $inside (printf "%s.svc" $inside) (printf "%s.svc.cluster.local" $inside)) }}
{{- end }}

{{- if eq .Values.tls.mode "generated" }}
{{- /* Each upgrade issues a new certificate from the same authority. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "clawspan.tlsSecretName" .)).data | default dict }}
{{- $authority := "" }}
{{- if hasKey $kept "ca.key" }}
{{- $authority = buildCustomCert (get $kept "ca.crt") (get $kept "ca.key") }}
{{- else }}
{{- $authority = genCA (printf "%s authority" $name) 3650 }}
{{- end }}
{{- $issued := genSignedCert $name $addresses $names 3650 $authority }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "clawspan.metadata" (list . "tls") | nindent 2 }}
data:
  tls.crt: {{ b64enc $issued.Cert }}
  tls.key: {{ b64enc $issued.Key }}
  ca.crt: {{ b64enc $authority.Cert }}
  # No pod mounts this one.
  ca.key: {{ b64enc $authority.Key }}
{{- else if eq .Values.tls.mode "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "clawspan.metadata" (list .) | nindent 2 }}
spec:
  secretName: {{ include "clawspan.tlsSecretName" . }}
  {{- $_ := required "tls.mode certManager needs tls.issuerRef.name" .Values.tls.issuerRef.name }}
  issuerRef: {{ toJson .Values.tls.issuerRef }}
  commonName: {{ $name }}
  dnsNames: {{ toJson (prepend $names $name) }}
  ipAddresses: {{ toJson $addresses }}
  usages: [digital signature, key encipherment, server auth, client auth]
{{- else if not (has .Values.tls.mode (list "existingSecret" "mesh")) }}
{{- fail "tls.mode must be generated, certManager, existingSecret or mesh" }}
{{- else if and .Values.tls.mutual (eq .Values.tls.mode "mesh") }}
{{- fail "With tls.mode mesh, mutual TLS is the mesh's job: unset tls.mutual" }}
{{- end }}
