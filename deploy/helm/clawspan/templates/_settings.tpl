{{/* Both take the root context and a service, and name settings without CLAWSPAN_. */}}

{{/* The settings that come from the release's Secret, with their keys in it. */}}
{{- define "clawspan.secretSettings" -}}
{{- $values := (first .).Values }}
{{- $service := last . }}
METRICS_TOKEN: metrics-token
{{- if eq $service "oauth" }}
ROOT_TOKEN: root-token
SECRET_KEY: secret-key
BRIDGE_TOKEN: bridge-token
REGISTRY_TOKEN: registry-token
WEB_TOKEN: web-token
{{- else }}
TOKEN: {{ $service }}-token
{{- end }}
{{- if and (ne $service "web") (not $values.redis.external.secretName) }}
REDIS_PASSWORD: {{ $service }}-redis-password
{{- end }}
{{- end }}

{{- define "clawspan.settings" -}}
{{- $values := (first .).Values }}
{{- $name := include "clawspan.name" (first .) }}
{{- $service := last . }}
{{- $mesh := eq $values.tls.mode "mesh" }}
{{- range $setting, $key := include "clawspan.secretSettings" . | fromYaml }}
{{ $setting }}_FILE: /run/clawspan/secrets/{{ $key }}
{{- end }}
{{- range without (list "bridge" "registry" "oauth") $service }}
{{ upper . }}: {{ $name }}-{{ . }}:7700
{{- end }}
{{- range $key, $url := pick $values "publicUrl" "sandboxUrl" }}
{{- if and $url (not (regexMatch "^https?://[^/?#@ ]+/?$" $url)) }}
{{- fail (printf "%s must be an origin with no path, such as https://clawspan.example.com" $key) }}
{{- end }}
{{- end }}
PUBLIC_URL: {{ quote $values.publicUrl }}
{{- if $mesh }}
MESH_TLS: "true"
{{- else }}
TLS_CERT_FILE: /run/clawspan/tls/tls.crt
TLS_KEY_FILE: /run/clawspan/tls/tls.key
TLS_CA_FILE: /run/clawspan/tls/ca.crt
{{- if $values.tls.mutual }}
TLS_CLIENT_CA_FILE: /run/clawspan/tls/ca.crt
{{- end }}
{{- end }}
{{- if eq $service "web" }}
{{- $inside := printf "%s-web.%s" $name (first .).Release.Namespace }}
WEB_HOSTS: {{ concat (list (printf "%s-web" $name) $inside (printf "%s.svc" $inside) (printf "%s.svc.cluster.local" $inside)) $values.tls.extraNames | join "," | quote }}
SANDBOX_PORT: "7781"
SANDBOX_ORIGIN: {{ quote $values.sandboxUrl }}
{{- else }}
REDIS_NAMESPACE: {{ quote $values.redis.namespace }}
{{- if $values.redis.external.secretName }}
REDIS_URL_FILE: /run/clawspan/redis/{{ get $values.redis.external.urlKeys $service }}
{{- else if $mesh }}
REDIS_URL: redis://{{ $service }}@{{ $name }}-redis:6379
{{- else }}
REDIS_URL: rediss://{{ $service }}@{{ $name }}-redis:6379?ssl_ca_certs=/run/clawspan/tls/ca.crt
{{- end }}
{{- end }}
{{- if eq $service "registry" }}
ALLOW_STDIO: {{ quote $values.registry.allowStdio }}
EXPAND_VARS: {{ join "," $values.registry.expandVars | quote }}
{{- end }}
{{- end }}
