# Alerts on Toolvigil's own health. A critical one means that an attack could go
# undetected or page nobody. docs/operate/deploy.md says what to do about each.
#
# Scrape /metrics of every process, under a job whose name starts with toolvigil.
# The processes that share a store must share the job.

groups:
  - name: toolvigil-health
    rules:
      - alert: ToolvigilNotScraped
        expr: absent(up{job=~"toolvigil.*"})
        for: 5m
        labels: {severity: critical, source: toolvigil-health}
        annotations:
          summary: Prometheus finds no Toolvigil to scrape

      - alert: ToolvigilNotDetecting
        expr: |
          count by (job) (up{job=~"toolvigil.*"})
          unless on (job) (
            toolvigil_detector_active == 1
            and on (job, instance) toolvigil_up{part="detection"} == 1
            and on (job, instance) time() - toolvigil_detection_last_round_timestamp_seconds < 300
          )
        for: 5m
        labels: {severity: critical, source: toolvigil-health}
        annotations:
          summary: No process of {{ $labels.job }} is detecting

      - alert: ToolvigilSpansNotStored
        expr: |
          otelcol_exporter_queue_size{exporter="toolvigil_clickhouse"} > 0
          unless on (job, instance) rate(otelcol_exporter_sent_spans{exporter="toolvigil_clickhouse"}[5m]) > 0
        for: 5m
        labels: {severity: critical, source: toolvigil-health}
        annotations:
          summary: Spans wait in the queue of {{ $labels.instance }}, where no detector sees them

      - alert: ToolvigilRefusingSpans
        # The window is shorter than the wait, so one burst does not page.
        expr: sum by (job, instance) (rate(otelcol_receiver_refused_spans{job=~"toolvigil.*"}[5m])) > 0
        for: 10m
        labels: {severity: critical, source: toolvigil-health}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing spans, which agents will give up on"

      - alert: ToolvigilNotificationsFailing
        # A receiver that answers with Retry-After is not tried again for up to half an hour.
        expr: toolvigil_notifications_pending > 0 and increase(toolvigil_notifications_failed_total[35m]) > 0
        for: 10m
        labels: {severity: critical, source: toolvigil-health}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver to {{ $labels.receiver }}"

      - alert: ToolvigilProcessDown
        expr: up{job=~"toolvigil.*"} == 0
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's token"

      - alert: ToolvigilPartUnwell
        expr: toolvigil_up == 0
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: The {{ $labels.part }} check of {{ $labels.instance }} is failing

      - alert: ToolvigilQueueFilling
        expr: |
          otelcol_exporter_queue_size{exporter="toolvigil_clickhouse"}
          / on (job, instance) otelcol_exporter_queue_capacity{exporter="toolvigil_clickhouse"} > 0.5
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: The queue of {{ $labels.instance }} is {{ $value | humanizePercentage }} full

      - alert: ToolvigilSeveralDetectorsActive
        expr: sum by (job) (toolvigil_detector_active) > 1
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: "{{ $value }} processes of {{ $labels.job }} are detecting at once"

      - alert: ToolvigilSpansSetAside
        # The series for a reason appears only with its first span, and on whichever detector is active.
        expr: |
          max by (job, why) (toolvigil_spans_set_aside)
          unless max by (job, why) (toolvigil_spans_set_aside) <= max by (job, why) (max_over_time(toolvigil_spans_set_aside[1h] offset 1h))
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: "{{ $labels.job }} has lately set spans aside: {{ $labels.why }}"

      - alert: ToolvigilTasksTooLarge
        expr: max by (job) (toolvigil_crowds) > 0
        for: 5m
        labels: {severity: warning, source: toolvigil-health}
        annotations:
          summary: "{{ $labels.job }} has too many spans in one trace or conversation to make tasks of: toolvigil status names it"
