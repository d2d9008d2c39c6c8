# The four services and Redis on one host, with TLS, and a token and a Redis user for each.
# docs/deploy.md says how to use it.
name: clawspan

x-service: &service
  image: clawspan:0.2.1
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s
  depends_on:
    init: {condition: service_completed_successfully}

x-settings: &settings
  CLAWSPAN_BRIDGE: bridge:7700
  CLAWSPAN_REGISTRY: registry:7700
  CLAWSPAN_OAUTH: oauth:7700
  CLAWSPAN_PUBLIC_URL: ${CLAWSPAN_PUBLIC_URL:-}
  CLAWSPAN_TLS_CERT_FILE: /run/clawspan/secrets/tls.crt
  CLAWSPAN_TLS_KEY_FILE: /run/clawspan/secrets/tls.key
  CLAWSPAN_TLS_CA_FILE: /run/clawspan/secrets/ca.crt
  CLAWSPAN_METRICS_TOKEN_FILE: /run/clawspan/secrets/metrics-token

services:
  # Makes the secrets once, and gives each container's volume just its own.
  init:
    image: clawspan:0.2.1
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    user: "0:0"
    network_mode: none
    entrypoint: [/opt/clawspan/bin/python, /run/clawspan/script/init.py]
    environment:
      EXTRA_NAMES: ${EXTRA_NAMES:-}
    volumes:
      - ./init.py:/run/clawspan/script/init.py:ro
      - master:/volumes/master
      - bridge:/volumes/bridge
      - registry:/volumes/registry
      - oauth:/volumes/oauth
      - web:/volumes/web
      - redis:/volumes/redis

  redis:
    <<: *service
    image: redis:7.2
    pull_policy: missing
    user: "999:999"
    entrypoint: [sh, /run/clawspan/script/redis.sh, clawspan]
    command: >-
      --maxmemory 1536mb --port 0 --tls-port 6379 --tls-auth-clients no
      --tls-cert-file /run/clawspan/secrets/tls.crt --tls-key-file /run/clawspan/secrets/tls.key
    volumes:
      - ../helm/clawspan/redis.sh:/run/clawspan/script/redis.sh:ro
      - redis:/run/clawspan/secrets:ro
      - data:/data

  bridge:
    <<: *service
    command: run bridge --listen 0.0.0.0:7700 --metrics-listen 0.0.0.0:9464
    ports: ["127.0.0.1:7701:7700"]
    volumes: ["bridge:/run/clawspan/secrets:ro"]
    environment:
      <<: *settings
      CLAWSPAN_TOKEN_FILE: /run/clawspan/secrets/bridge-token
      CLAWSPAN_REDIS_URL: rediss://bridge@redis:6379?ssl_ca_certs=/run/clawspan/secrets/ca.crt
      CLAWSPAN_REDIS_PASSWORD_FILE: /run/clawspan/secrets/bridge-redis-password

  registry:
    <<: *service
    command: run registry --listen 0.0.0.0:7700 --metrics-listen 0.0.0.0:9464
    ports: ["127.0.0.1:7702:7700"]
    volumes: ["registry:/run/clawspan/secrets:ro"]
    environment:
      <<: *settings
      CLAWSPAN_TOKEN_FILE: /run/clawspan/secrets/registry-token
      CLAWSPAN_REDIS_URL: rediss://registry@redis:6379?ssl_ca_certs=/run/clawspan/secrets/ca.crt
      CLAWSPAN_REDIS_PASSWORD_FILE: /run/clawspan/secrets/registry-redis-password

  oauth:
    <<: *service
    command: run oauth --listen 0.0.0.0:7700 --metrics-listen 0.0.0.0:9464
    ports: ["127.0.0.1:7703:7700"]
    volumes: ["oauth:/run/clawspan/secrets:ro"]
    environment:
      <<: *settings
      CLAWSPAN_ROOT_TOKEN_FILE: /run/clawspan/secrets/root-token
      CLAWSPAN_SECRET_KEY_FILE: /run/clawspan/secrets/secret-key
      CLAWSPAN_BRIDGE_TOKEN_FILE: /run/clawspan/secrets/bridge-token
      CLAWSPAN_REGISTRY_TOKEN_FILE: /run/clawspan/secrets/registry-token
      CLAWSPAN_WEB_TOKEN_FILE: /run/clawspan/secrets/web-token
      CLAWSPAN_REDIS_URL: rediss://oauth@redis:6379?ssl_ca_certs=/run/clawspan/secrets/ca.crt
      CLAWSPAN_REDIS_PASSWORD_FILE: /run/clawspan/secrets/oauth-redis-password

  web:
    <<: *service
    command: run web --listen 0.0.0.0:7780 --metrics-listen 0.0.0.0:9464
    ports: ["127.0.0.1:7780:7780", "127.0.0.1:7781:7781"]
    volumes: ["web:/run/clawspan/secrets:ro"]
    environment:
      <<: *settings
      CLAWSPAN_TOKEN_FILE: /run/clawspan/secrets/web-token
      CLAWSPAN_WEB_HOSTS: web

volumes: {master: {}, bridge: {}, registry: {}, oauth: {}, web: {}, redis: {}, data: {}}
