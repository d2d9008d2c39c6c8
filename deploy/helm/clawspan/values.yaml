image:
  # No image is published: build deploy/Dockerfile and push it to a registry of yours.
  repository: clawspan
  # The chart's appVersion when empty.
  tag: ""
  # Such as [{name: my-registry}].
  pullSecrets: []

# A Secret of yours, in place of the generated one. Its keys are random strings: root-token,
# secret-key, metrics-token, bridge-token, registry-token, web-token, and for the bundled Redis
# bridge-redis-password, registry-redis-password and oauth-redis-password.
existingSecret: ""

# Where browsers reach the web service, such as https://clawspan.example.com.
publicUrl: ""
# Where they reach the sandbox of MCP Apps. It must be another origin, and for the ingress
# another host name.
sandboxUrl: ""

tls:
  # generated, certManager, existingSecret, or mesh when a service mesh encrypts for you.
  mode: generated
  # Whether gRPC clients need a certificate from the same authority, besides their token.
  mutual: false
  # Further names or IP addresses for the certificate, such as those of a load balancer.
  extraNames: []
  # For certManager: an issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: own-ca}.
  issuerRef: {}
  # For existingSecret: one with tls.crt, tls.key and ca.crt, for the short names of the five
  # Services, such as clawspan-bridge and clawspan-redis.
  secretName: ""

redis:
  namespace: clawspan
  bundled:
    image: redis:7.2
    maxmemory: 1536mb
    # An upgrade cannot change these two. To grow the volume, edit its PersistentVolumeClaim.
    storage: 8Gi
    storageClassName: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 3Gi}
  external:
    # Naming a Secret turns the bundled Redis off.
    secretName: ""
    # The key in it that holds each service's Redis URL. Give each a user of its own if you can.
    urlKeys: {bridge: url, registry: url, oauth: url}
    # Keys of that Secret that the URLs name as files, under /run/clawspan/redis/.
    files: []

# What all four services have. `bridge`, `registry`, `oauth` and `web` override any of it.
defaults:
  image: ""
  # With autoscaling, the least.
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpuPercent: 70}
  maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  # LoadBalancer or NodePort adds a Service for clients outside the cluster.
  expose: ""
  # As in a container. A variable here replaces the chart's own of that name.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

bridge: {}
registry:
  # Whoever may save a server can then run programs in the registry's pods. For npx and uvx, also
  # set registry.image to the image's `tools` variant.
  allowStdio: false
  # The variables that definitions may expand, such as [GITHUB_TOKEN, TEAM_*].
  expandVars: []
oauth: {}
web: {}

# Routes publicUrl and sandboxUrl to the web service, which speaks HTTPS unless tls.mode is mesh.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecretName: ""

# Who may connect, besides the services themselves. Each is a list of NetworkPolicy peers.
networkPolicy:
  enabled: true
  grpcFrom:
    - podSelector: {}
  webFrom:
    - namespaceSelector: {}
  metricsFrom:
    - namespaceSelector: {}

# A PodMonitor and the rules of alerts.yaml, for the Prometheus operator.
monitoring:
  enabled: false
  labels: {}
