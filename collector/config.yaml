# The configuration that `toolvigil serve` runs. To change it, save a copy and
# pass that as --config. Flags and TOOLVIGIL_* variables apply on top of either.
#
# serve fills in what is left out here: the paths in the data folder, and the policy.

extensions:
  toolvigil_store:
    # A number that is left out stays as the store was last told, so that one start
    # without your configuration deletes nothing. A new store begins with these.
    # retention:
    #   raw_days: 30
    #   history_days: 400
    #   fingerprint_days: 14
    #   link_days: 2
  toolvigil_queue:
    reserve_mib: 256
  toolvigil_detection:
    listen: 127.0.0.1:4380
    task_idle: 5m
    trace_memory_mib: 48
  toolvigil_bad_request:

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
        # Spans that carry prompts and results outgrow gRPC's default of 4.
        max_recv_msg_size_mib: 64
        middlewares: [{id: toolvigil_bad_request}]
      http:
        endpoint: 127.0.0.1:4318
        max_request_body_size: 67108864
        middlewares: [{id: toolvigil_bad_request}]

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 50
    spike_limit_percentage: 10
  toolvigil_normalise:
  toolvigil_inspect:
  toolvigil_catalogue:

connectors:
  toolvigil_events:

exporters:
  toolvigil_clickhouse:
    sending_queue:
      storage: toolvigil_queue
      sizer: bytes
      queue_size: 1073741824
      batch:
        # An insert has a high fixed cost, but a page must not wait long for it.
        # 3 MiB is about 40,000 spans without content.
        flush_timeout: 500ms
        min_size: 3145728
        max_size: 4194304

service:
  extensions: [toolvigil_store, toolvigil_queue, toolvigil_detection, toolvigil_bad_request]
  # There is no batch processor: it would acknowledge spans before they are on disk.
  pipelines:
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [toolvigil_events]
    traces:
      receivers: [otlp, toolvigil_events]
      processors: [memory_limiter, toolvigil_normalise, toolvigil_inspect, toolvigil_catalogue]
      exporters: [toolvigil_clickhouse]
  telemetry:
    logs:
      level: warn
      disable_caller: true
      disable_stacktrace: true
    # The collector's own metrics are on the API's port, at /metrics.
    metrics:
      level: none
