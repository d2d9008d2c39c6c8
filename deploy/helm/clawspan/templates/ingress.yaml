{{- if .Values.ingress.enabled }}
{{- $hosts := dict "web" (required "The ingress needs publicUrl" .Values.publicUrl | urlParse).hostname }}
{{- with .Values.sandboxUrl }}
{{- $_ := set $hosts "sandbox" (urlParse .).hostname }}
{{- if eq $hosts.web $hosts.sandbox }}
{{- fail "The ingress routes by host name, so sandboxUrl needs another one than publicUrl" }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "clawspan.metadata" (list . "web") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  tls:
    - hosts: {{ values $hosts | sortAlpha | toJson }}
      {{- with .Values.ingress.tlsSecretName }}
      secretName: {{ . }}
      {{- end }}
  rules:
    {{- range $port, $host := $hosts }}
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "clawspan.name" $ }}-web
                port: {name: {{ $port }}}
    {{- end }}
{{- end }}
