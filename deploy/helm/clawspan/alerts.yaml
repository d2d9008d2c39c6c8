# A Prometheus rule file. The chart installs it when monitoring.enabled is set.
groups:
  - name: clawspan
    rules:
      - alert: ClawspanNotReady
        expr: clawspan_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis. Its log says why."
      - alert: ClawspanRedisRefusing
        expr: rate(clawspan_redis_errors_total[2m]) > 0 and clawspan_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Redis refuses commands of {{ $labels.instance }}, and may be out of memory or disk."
      - alert: ClawspanAbsent
        expr: absent(clawspan_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No clawspan process is being scraped.
      - alert: ClawspanCallsFailing
        expr: >-
          sum by (namespace, method) (rate(clawspan_rpc_calls_total{status=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS"}[5m]))
          / sum by (namespace, method) (rate(clawspan_rpc_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of {{ $labels.method }} calls fail."
      - alert: ClawspanGatewayDown
        expr: max by (namespace, gateway) (clawspan_bridge_gateway_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No bridge is connected to {{ $labels.gateway }}. See `clawspan gateway list`."
      - alert: ClawspanEventsLost
        expr: sum by (namespace) (increase(clawspan_bridge_gaps_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Clients were told of a gap in their events.
      - alert: ClawspanRefreshesFailing
        expr: sum by (namespace) (increase(clawspan_oauth_refreshes_total{outcome!="ok"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: OAuth refreshes fail. `clawspan status` names the servers that need a login.
      - alert: ClawspanToolCallsFailing
        expr: >-
          sum by (namespace, server) (rate(clawspan_hub_calls_total{outcome="error"}[10m]))
          / sum by (namespace, server) (rate(clawspan_hub_calls_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most calls to {{ $labels.server }} fail. Try `clawspan probe`."
