# An OpenTelemetry Collector (0.144 or later) that passes the sidecars' traces, metrics and records on to a backend.
#
#   BACKEND_ENDPOINT=https://otlp.example.com otelcol --config deploy/collector.yml
#
# The receivers ask for no credentials. Set RECEIVER_HOST=0.0.0.0 only on a private network, such as the stack's.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:RECEIVER_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:RECEIVER_HOST:-127.0.0.1}:4318

# Nothing is sampled here: a conflict links to its rival's trace, which must be kept too.
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 256
  batch:

exporters:
  otlp_http:
    endpoint: ${env:BACKEND_ENDPOINT}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http]
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http]
