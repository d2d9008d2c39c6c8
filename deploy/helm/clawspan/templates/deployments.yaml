{{- $tls := ne .Values.tls.mode "mesh" }}
{{- $scheme := ternary "HTTPS" "HTTP" $tls }}
{{- $external := .Values.redis.external }}
{{- range $service, $own := include "clawspan.services" . | fromYaml }}
{{- $this := list $ $service }}
{{- $web := eq $service "web" }}
{{- $ownRedis := and $external.secretName (not $web) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clawspan.metadata" $this | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "clawspan.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clawspan.labels" $this | nindent 8 }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      {{- include "clawspan.podSecurity" 10001 | nindent 6 }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      # The pause below, the drain, and a token request that the oauth service must see through.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "clawspan.selector" $this | nindent 14 }}
      containers:
        - name: {{ $service }}
          image: {{ $own.image | default (printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | include "clawspan.text")) | quote }}
          args: [run, {{ $service }}, --listen, "0.0.0.0:{{ ternary 7780 7700 $web }}", --metrics-listen, "0.0.0.0:9464"]
          {{- include "clawspan.containerSecurity" $ | nindent 10 }}
          ports:
            {{- if $web }}
            - {name: web, containerPort: 7780}
            - {name: sandbox, containerPort: 7781}
            {{- else }}
            - {name: grpc, containerPort: 7700}
            {{- end }}
            - {name: metrics, containerPort: 9464}
          env:
            {{- $settings := include "clawspan.settings" $this | fromYaml }}
            {{- range $own.env }}
            {{- if hasPrefix "CLAWSPAN_" .name }}
            {{- $settings = omit $settings (trimPrefix "CLAWSPAN_" .name) }}
            {{- end }}
            {{- end }}
            {{- range $setting, $value := $settings }}
            {{- if $value }}
            - {name: CLAWSPAN_{{ $setting }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $own.envFrom }}
          # HTTP, since a kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:  # Lets load balancers learn first that the pod is going.
              exec: {command: [sleep, "5"]}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /run/clawspan/secrets, readOnly: true}
            {{- if $tls }}
            - {name: tls, mountPath: /run/clawspan/tls, readOnly: true}
            {{- end }}
            {{- if $ownRedis }}
            - {name: redis, mountPath: /run/clawspan/redis, readOnly: true}
            {{- end }}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- $keys := include "clawspan.secretSettings" $this | fromYaml | values }}
        {{- include "clawspan.secretVolume" (list "secrets" (include "clawspan.secretName" $) $keys) | nindent 8 }}
        {{- if $tls }}
        {{- include "clawspan.tlsVolume" $ | nindent 8 }}
        {{- end }}
        {{- if $ownRedis }}
        {{- include "clawspan.secretVolume" (list "redis" $external.secretName (append $external.files (get $external.urlKeys $service))) | nindent 8 }}
        {{- end }}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
