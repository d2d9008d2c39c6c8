{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "clawspan.metadata" (list .) | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "clawspan.selector" (list .) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      authorization:
        credentials: {name: {{ include "clawspan.secretName" . }}, key: metrics-token}
      {{- if ne .Values.tls.mode "mesh" }}
      scheme: https
      tlsConfig:
        serverName: {{ include "clawspan.name" . }}-bridge
        ca:
          secret: {name: {{ include "clawspan.tlsSecretName" . }}, key: ca.crt}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "clawspan.metadata" (list .) | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
