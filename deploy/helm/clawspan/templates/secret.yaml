{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "clawspan.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "clawspan.metadata" (list .) | nindent 2 }}
  annotations:
    # Redis's volume outlives the release, and its logins cannot be read without secret-key.
    helm.sh/resource-policy: keep
data:
  {{- range list "root-token" "secret-key" "metrics-token" "bridge-token" "registry-token" "web-token" "bridge-redis-password" "registry-redis-password" "oauth-redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
