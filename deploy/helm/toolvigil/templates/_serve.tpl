{{/*
How one role is started, as YAML: its arguments, and the keys of the Secret that
it is given, each with its variable. It takes the chart's Values, the role, and
the host name of its pod.
*/}}
{{- define "toolvigil.serve" -}}
{{- $v := .Values }}
{{- $args := list "serve" (print "--role=" .role) "--data-dir=/var/lib/toolvigil" "--listen=0.0.0.0:4380" }}
{{- $keys := dict "ingest-token" "INGEST_TOKEN" "read-token" "READ_TOKEN" "fingerprint-key" "FINGERPRINT_KEY" }}
{{- $flags := dict }}

{{- if ne .role "detector" }}
  {{- $args = concat $args (list "--otlp-grpc=0.0.0.0:4317" "--otlp-http=0.0.0.0:4318") }}
{{- end }}

{{- if ne .role "collector" }}
  {{- $args = append $args (printf "--advertise-url=http://%s:4380" .host) }}
  {{- $_ := set $keys "act-token" "ACT_TOKEN" }}
  {{- $_ = set $flags "alertmanager" $v.notify.alertmanagers }}
  {{- $_ = set $flags "webhook" $v.notify.webhooks }}
  {{- $_ = set $flags "heartbeat" (list $v.notify.heartbeat) }}
  {{- $_ = set $flags "external-url" (list $v.externalURL) }}
  {{- if $v.notify.slack }}{{ $_ = set $keys "slack-url" "SLACK_URL" }}{{ end }}
  {{- if $v.notify.pagerduty }}{{ $_ = set $keys "pagerduty-key" "PAGERDUTY_KEY" }}{{ end }}
  {{- if $v.notify.webhooks }}{{ $_ = set $keys "webhook-secret" "WEBHOOK_SECRET" }}{{ end }}
{{- end }}

{{- if $v.clickhouse.dsn }}
  {{- $_ := set $flags "clickhouse" (list $v.clickhouse.dsn) }}
  {{- $_ = set $flags "clickhouse-cluster" (list $v.clickhouse.cluster) }}
  {{- if $v.clickhouse.replicated }}{{ $args = append $args "--clickhouse-replicated" }}{{ end }}
  {{- if $v.clickhouse.password }}{{ $_ = set $keys "clickhouse-password" "CLICKHOUSE_PASSWORD" }}{{ end }}
  {{- if $v.clickhouse.caSecret }}{{ $args = append $args "--clickhouse-ca=/run/toolvigil/ca.crt" }}{{ end }}
  {{- if $v.clickhouse.clientSecret }}
    {{- $args = concat $args (list "--clickhouse-cert=/run/toolvigil/tls.crt" "--clickhouse-key=/run/toolvigil/tls.key") }}
  {{- end }}
{{- end }}

{{- /* Always named, so that a first policy needs no restart either. */}}
{{- $args = append $args "--policy=/etc/toolvigil/toolvigil.yaml" }}
{{- if $v.config }}{{ $args = append $args "--config=/etc/toolvigil/collector.yaml" }}{{ end }}
{{- if not $v.fsync }}{{ $args = append $args "--fsync=false" }}{{ end }}
{{- range $flag, $values := $flags }}
  {{- range compact $values }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end }}
{{- end }}
{{- dict "args" (concat $args $v.extraArgs) "keys" $keys | toYaml }}
{{- end }}
