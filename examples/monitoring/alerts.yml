# Prometheus alert rules for the /metrics page of mcpdiag collect.
#
# increase() needs two samples, so it misses what was counted before the first
# scrape. The "unless ... offset" half of each rule catches that.
groups:
  - name: mcpdiag
    rules:
      - alert: McpFaultConfirmed
        # session-growth is left out, because it is only ever a warning.
        expr: |
          increase(mcpdiag_findings_total{confidence="confirmed", kind!="session-growth"}[10m]) > 0
          or (
            mcpdiag_findings_total{confidence="confirmed", kind!="session-growth"} > 0
            unless mcpdiag_findings_total offset 10m
          )
        labels:
          severity: critical
        annotations:
          summary: "mcpdiag has confirmed {{ $labels.kind }}"
          description: "Run mcpdiag explain {{ $labels.kind }} for the cure, and mcpdiag analyze on the saved file for the proof."

      - alert: McpFaultSuspected
        expr: |
          (
            increase(mcpdiag_faults_total[10m]) > 0
            or (mcpdiag_faults_total > 0 unless mcpdiag_faults_total offset 10m)
          )
          unless on (job, instance, kind) ALERTS{alertname="McpFaultConfirmed"}
        labels:
          severity: warning
        annotations:
          summary: "mcpdiag has found a fault, and suspects {{ $labels.kind }}"
          description: "Run mcpdiag analyze on the saved file. Its report says what would settle the cause."
