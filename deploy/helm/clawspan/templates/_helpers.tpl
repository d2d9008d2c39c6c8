{{- define "clawspan.name" -}}
{{- ternary .Release.Name (printf "%s-clawspan" .Release.Name) (contains "clawspan" .Release.Name) | trunc 42 | trimSuffix "-" -}}
{{- end }}

{{/* A string or a number as text. Helm itself would write 20270104 as 2.0270104e+07. */}}
{{- define "clawspan.text" -}}
{{- toJson . | trimAll "\"" -}}
{{- end }}

{{- define "clawspan.secretName" -}}
{{- .Values.existingSecret | default (include "clawspan.name" .) -}}
{{- end }}

{{- define "clawspan.tlsSecretName" -}}
{{- if eq .Values.tls.mode "existingSecret" -}}
{{- required "tls.mode existingSecret needs tls.secretName" .Values.tls.secretName -}}
{{- else -}}
{{- include "clawspan.name" . }}-tls
{{- end -}}
{{- end }}

{{/* Takes the root context, and a component unless all are meant. */}}
{{- define "clawspan.selector" -}}
app.kubernetes.io/name: clawspan
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- range rest . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "clawspan.labels" -}}
{{ include "clawspan.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Takes the root context, and a component unless the object belongs to all. */}}
{{- define "clawspan.metadata" -}}
name: {{ prepend (rest .) (include "clawspan.name" (first .)) | join "-" }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "clawspan.labels" . | nindent 2 }}
{{- end }}

{{/* Changes a map in place. Helm does this only for the keys that values.yaml has. */}}
{{- define "clawspan.dropNulls" -}}
{{- range $key, $value := . }}
{{- if kindIs "map" $value }}
{{- include "clawspan.dropNulls" $value }}
{{- else if kindIs "invalid" $value }}
{{- $_ := unset $ $key }}
{{- end }}
{{- end }}
{{- end }}

{{/* Each service's values, laid over the defaults. */}}
{{- define "clawspan.services" -}}
{{- range list "bridge" "registry" "oauth" "web" }}
{{- $own := mergeOverwrite (deepCopy $.Values.defaults) (get $.Values . | default dict) }}
{{- include "clawspan.dropNulls" $own }}
{{ . }}: {{ toJson $own }}
{{- end }}
{{- end }}

{{/* The restricted profile, for the user given. */}}
{{- define "clawspan.podSecurity" -}}
automountServiceAccountToken: false
# Their variables, such as CLAWSPAN_WEB_PORT, would look like settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "clawspan.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A volume with just some keys of a Secret. Takes its name, the Secret's name and the keys. */}}
{{- define "clawspan.secretVolume" -}}
- name: {{ index . 0 }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288  # 0440
    items:
      {{- range index . 2 | uniq | sortAlpha }}
      - {key: {{ quote . }}, path: {{ quote . }}}
      {{- end }}
{{- end }}

{{- define "clawspan.tlsVolume" -}}
{{ include "clawspan.secretVolume" (list "tls" (include "clawspan.tlsSecretName" .) (list "tls.crt" "tls.key" "ca.crt")) }}
{{- end }}
