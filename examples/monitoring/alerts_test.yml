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
      - series: mcpdiag_faults_total{job="mcpdiag", instance="a", kind="stale-read"}
        values: _x20 1+0x30
    alert_rule_test:
      - {eval_time: 20m, alertname: McpFaultConfirmed, exp_alerts: *confirmed}
      - {eval_time: 35m, alertname: McpFaultConfirmed}

  - name: warnings fire nothing
    interval: 1m
    input_series:
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="session-growth", confidence="confirmed"}
        values: 0+1x30
      - series: mcpdiag_findings_total{job="mcpdiag", instance="a", kind="tool-error", confidence="confirmed"}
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

  - name: a collect that gets no spans, or is down, fires an alert
    interval: 1m
    input_series:
      - series: mcpdiag_spans_total{job="mcpdiag", instance="a"}
        values: 0+100x20 2000+0x30
    alert_rule_test:
      - {eval_time: 30m, alertname: McpdiagSeesNothing}
      - eval_time: 45m
        alertname: McpdiagSeesNothing
        exp_alerts:
          - exp_labels: {job: mcpdiag, instance: a, severity: warning}
            exp_annotations: &nothing
              summary: mcpdiag collect is down, or receives no spans
              description: Check that collect is running, and that the servers export to it. On a server that is often idle, lengthen the 15 minutes.
      - eval_time: 80m
        alertname: McpdiagSeesNothing
        exp_alerts:
          - {exp_labels: {severity: warning}, exp_annotations: *nothing}

  - name: spans that keep coming too late fire an alert, and a single burst does not
    interval: 1m
    input_series:
      - series: mcpdiag_late_spans_total{job="mcpdiag", instance="a"}
        values: 0+0x4 9+0x24 10+1x30
      - series: mcpdiag_hurried_spans_total{job="mcpdiag", instance="a"}
        values: 0+0x60
    alert_rule_test:
      - {eval_time: 21m, alertname: McpdiagFallsBehind}
      - eval_time: 50m
        alertname: McpdiagFallsBehind
        exp_alerts:
          - exp_labels: {job: mcpdiag, instance: a, severity: warning}
            exp_annotations:
              summary: mcpdiag collect cannot judge all the spans
              description: Spans arrive too late or too fast. Check the exporters' queues, or sample by key.
