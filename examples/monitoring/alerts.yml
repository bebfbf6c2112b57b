# Prometheus alert rules for the /metrics page of mcpdiag collect.
#
# increase() needs two samples, so it misses what was counted before the first
# scrape. The "unless ... offset" half of each rule catches that.
groups:
  - name: mcpdiag
    rules:
      - record: mcpdiag:new_faults
        expr: |
          increase(mcpdiag_faults_total[10m]) > 0
          or (mcpdiag_faults_total > 0 unless mcpdiag_faults_total offset 10m)

      - alert: McpFaultConfirmed
        # A confirmed finding may be only a warning, so its kind must also have had a fault.
        expr: |
          (
            increase(mcpdiag_findings_total{confidence="confirmed"}[10m]) > 0
            or (mcpdiag_findings_total{confidence="confirmed"} > 0 unless mcpdiag_findings_total offset 10m)
          )
          and ignoring (confidence) mcpdiag:new_faults
        labels:
          severity: critical
        annotations:
          summary: "mcpdiag has confirmed {{ $labels.kind }}"
          description: "Run mcpdiag explain {{ $labels.kind }} for the cure, and mcpdiag analyze on the saved file for the proof."

      - alert: McpFaultSuspected
        expr: mcpdiag:new_faults unless on (job, instance, kind) ALERTS{alertname="McpFaultConfirmed"}
        labels:
          severity: warning
        annotations:
          summary: "mcpdiag has found a fault, and suspects {{ $labels.kind }}"
          description: "Run mcpdiag analyze on the saved file. Its report says what would settle the cause."

      # Silence means health only while collect is running and gets the spans.
      - alert: McpdiagSeesNothing
        expr: absent(mcpdiag_spans_total) or increase(mcpdiag_spans_total[15m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "mcpdiag collect is down, or receives no spans"
          description: "Check that collect is running, and that the servers export to it. On a server that is often idle, lengthen the 15 minutes."

      - alert: McpdiagFallsBehind
        expr: increase(mcpdiag_late_spans_total[10m]) + increase(mcpdiag_hurried_spans_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "mcpdiag collect cannot judge all the spans"
          description: "Spans arrive too late or too fast. Check the exporters' queues, or sample by key."
