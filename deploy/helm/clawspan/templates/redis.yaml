{{- if not .Values.redis.external.secretName }}
{{- $this := list . "redis" }}
{{- $own := .Values.redis.bundled }}
{{- $tls := ne .Values.tls.mode "mesh" }}
{{- $ask := "REDISCLI_AUTH=$(cat /tmp/probe-password) redis-cli -s /tmp/redis.sock --user probe" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "clawspan.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "clawspan.selector" $this | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clawspan.metadata" $this | nindent 2 }}
data:
  redis.sh: {{ .Files.Get "redis.sh" | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "clawspan.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "clawspan.name" . }}-redis
  selector:
    matchLabels:
      {{- include "clawspan.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clawspan.selector" $this | nindent 8 }}
      annotations:
        checksum/script: {{ .Files.Get "redis.sh" | sha256sum }}
    spec:
      {{- include "clawspan.podSecurity" 999 | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      containers:
        - name: redis
          image: {{ quote $own.image }}
          command: [sh, /run/clawspan/script/redis.sh, {{ quote .Values.redis.namespace }}]
          args:
            - --maxmemory
            - {{ include "clawspan.text" $own.maxmemory | quote }}
            {{- if $tls }}
            {{- range splitList " " "--port 0 --tls-port 6379 --tls-auth-clients no --tls-cert-file /run/clawspan/tls/tls.crt --tls-key-file /run/clawspan/tls/tls.key" }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          {{- include "clawspan.containerSecurity" . | nindent 10 }}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            exec:
              command: [sh, -c, {{ printf "%s ping | grep -q -e PONG -e LOADING" $ask | quote }}]
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - |
                  {{- if $tls }}
                  {{ $ask }} config set tls-cert-file /run/clawspan/tls/tls.crt
                  {{- end }}
                  {{ $ask }} ping | grep -q PONG
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: script, mountPath: /run/clawspan/script, readOnly: true}
            - {name: secrets, mountPath: /run/clawspan/secrets, readOnly: true}
            {{- if $tls }}
            - {name: tls, mountPath: /run/clawspan/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: script
          configMap: {name: {{ include "clawspan.name" . }}-redis}
        {{- include "clawspan.secretVolume" (list "secrets" (include "clawspan.secretName" .) (list "bridge-redis-password" "registry-redis-password" "oauth-redis-password")) | nindent 8 }}
        {{- if $tls }}
        {{- include "clawspan.tlsVolume" . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ $own.storage }}}
{{- end }}
