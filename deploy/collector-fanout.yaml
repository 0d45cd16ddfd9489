# An OpenTelemetry Collector that sends every span both to your tracing backend
# and to Toolvigil. Whatever becomes of Toolvigil, the backend gets its spans
# unchanged, once and on time. docs/connect/fan-out.md explains how.
#
# Copy the parts named toolvigil into your own collector's configuration.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:FANOUT_OTLP_GRPC:-localhost:4317}
      http:
        endpoint: ${env:FANOUT_OTLP_HTTP:-localhost:4318}

processors:
  # Keep this well above the size of Toolvigil's queue, or a full queue would
  # make the collector refuse the backend's spans too.
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

  # This isolates the backend from Toolvigil. It answers the receiver before it exports, so a full
  # queue never reaches an agent as an error. The agent would send the same
  # spans again, and the backend would get them twice.
  batch/toolvigil:
    timeout: 100ms
    send_batch_size: 256
    send_batch_max_size: 256

connectors:
  forward/toolvigil:

exporters:
  otlp_http/backend:
    endpoint: ${env:FANOUT_BACKEND_URL}

  otlp_http/toolvigil:
    endpoint: ${env:FANOUT_TOOLVIGIL_URL}
    timeout: 30s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s # For ever. The default gives up after five minutes.
    sending_queue:
      sizer: bytes
      queue_size: ${env:FANOUT_QUEUE_BYTES:-134217728}
      block_on_overflow: false # To wait for room would stall the backend.
      # Spans that hold prompts are large, and a request that is too large is
      # refused for good. This splits them by size.
      batch:
        flush_timeout: 100ms
        min_size: 0
        max_size: 33554432

service:
  pipelines:
    traces/backend:
      receivers: [otlp]
      # Your samplers, filters and redaction go here, and only here.
      processors: [memory_limiter]
      exporters: [otlp_http/backend]

    traces/toolvigil:
      receivers: [otlp]
      processors: [batch/toolvigil]
      exporters: [forward/toolvigil]
    # A pipeline of its own, as the collector warns of two batchers in one.
    traces/toolvigil_queue:
      receivers: [forward/toolvigil]
      exporters: [otlp_http/toolvigil]

  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 127.0.0.1
                port: ${env:FANOUT_METRICS_PORT:-8888}
                without_scope_info: true
                without_type_suffix: true
                without_units: true
