# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one finding fires one alert, which later ends
    interval: 1m
    input_series:
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="stale-read", confidence="confirmed"}
        values: 0+0x19 1+0x30
      - series: mcpdiag_faults_total{job="mcpdiag", instance="a", kind="stale-read"}
        values: 0+0x19 1+0x30
    alert_rule_test:
      - {eval_time: 19m, alertname: McpFaultConfirmed}
      - eval_time: 20m
        alertname: McpFaultConfirmed
        exp_alerts: &confirmed
          - exp_labels: {job: mcpdiag, instance: a, kind: stale-read, confidence: confirmed, severity: critical}
            exp_annotations:
              summary: mcpdiag has confirmed stale-read
              description: Run mcpdiag explain stale-read for the cure, and mcpdiag analyze on the saved file for the proof.
      - {eval_time: 20m, alertname: McpFaultSuspected}
      - {eval_time: 35m, alertname: McpFaultConfirmed}

  - name: a finding from before the first scrape fires too
    interval: 1m
    input_series:
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="stale-read", confidence="confirmed"}
        values: _x20 1+0x30
    alert_rule_test:
      - {eval_time: 20m, alertname: McpFaultConfirmed, exp_alerts: *confirmed}
      - {eval_time: 35m, alertname: McpFaultConfirmed}

  - name: warnings fire nothing
    interval: 1m
    input_series:
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="session-growth", confidence="confirmed"}
        values: 0+1x30
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="tool-error", confidence="suspected"}
        values: 0+1x30
      - series: mcpdiag_faults_total{job="mcpdiag", instance="a", kind="tool-error"}
        values: 0+0x30
    alert_rule_test:
      - {eval_time: 5m, alertname: McpFaultConfirmed}
      - {eval_time: 5m, alertname: McpFaultSuspected}

  - name: an error whose cause is only suspected fires the lesser alert
    interval: 1m
    input_series:
      - series: mcpdiag_faults_total{job="mcpdiag", instance="a", kind="store-lost-key"}
        values: 0+0x19 1+0x30
    alert_rule_test:
      - eval_time: 20m
        alertname: McpFaultSuspected
        exp_alerts:
          - exp_labels: {job: mcpdiag, instance: a, kind: store-lost-key, severity: warning}
            exp_annotations:
              summary: mcpdiag has found a fault, and suspects store-lost-key
              description: Run mcpdiag analyze on the saved file. Its report says what would settle the cause.
