# An OpenTelemetry Collector that gives every span to mcpdiag, and a tenth of
# the traces to your tracing back end. The Collector has the usual ports, so run:
#
#   mcpdiag collect --listen 4320 --listen-grpc 4319
#   TRACES_URL=https://traces.example.com otelcol --config otelcol.yaml
#
# Point all your Collectors at one collect. It needs all the calls on a key.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDR:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDR:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
  # collect waits a little over five seconds for a slower instance, and the SDKs
  # use five of them. Keep this timeout short.
  batch:
    timeout: 100ms
  probabilistic_sampler:
    sampling_percentage: 10

exporters:
  otlp_grpc/mcpdiag:
    endpoint: ${env:MCPDIAG_GRPC_ADDR:-127.0.0.1:4319}
    tls:
      insecure: true
  otlp_http/backend:
    endpoint: ${env:TRACES_URL}

service:
  pipelines:
    # Put no sampler in this pipeline. A span that it drops is lost evidence.
    traces/mcpdiag:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_grpc/mcpdiag]
    traces/backend:
      receivers: [otlp]
      processors: [memory_limiter, probabilistic_sampler, batch]
      exporters: [otlp_http/backend]
