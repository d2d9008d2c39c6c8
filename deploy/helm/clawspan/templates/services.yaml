{{- define "clawspan.serviceSpec" -}}
selector:
  {{- include "clawspan.selector" . | nindent 2 }}
ports:
  {{- $plain := eq (first .).Values.tls.mode "mesh" }}
  {{- if eq (last .) "web" }}
  - {name: web, port: 7780, appProtocol: {{ ternary "http" "https" $plain }}}
  - {name: sandbox, port: 7781, appProtocol: {{ ternary "http" "https" $plain }}}
  {{- else }}
  - {name: grpc, port: 7700, appProtocol: {{ ternary "grpc" "tls" $plain }}}
  {{- end }}
{{- end }}

{{- range $service, $own := include "clawspan.services" . | fromYaml }}
{{- $this := list $ $service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "clawspan.metadata" $this | nindent 2 }}
spec:
  {{- if ne $service "web" }}
  # Headless: a gRPC client keeps its connections, so it must see every replica to balance.
  clusterIP: None
  {{- end }}
  {{- include "clawspan.serviceSpec" $this | nindent 2 }}
{{- if $own.expose }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "clawspan.metadata" (list $ (printf "%s-outside" $service)) | nindent 2 }}
spec:
  type: {{ $own.expose }}
  {{- include "clawspan.serviceSpec" $this | nindent 2 }}
{{- end }}
{{- end }}
