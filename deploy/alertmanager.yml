# Recommended Alertmanager routing for Toolvigil: one incident makes one page, and one more each time that it reopens.
# Use it whole, or put the routes under your own root route and copy the rest.
# Check it with: amtool check-config deploy/alertmanager.yml

route:
  receiver: toolvigil-tickets
  routes:
    - matchers: ['source="toolvigil"']
      receiver: toolvigil-tickets
      # PagerDuty keeps one page for a group, however many alerts join it, and a page
      # that was acknowledged does not ring again. So each reopening starts a new group.
      group_by: [incident, reopenings]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 12h
      routes:
        - matchers: ['severity="critical"']
          receiver: toolvigil-pages
          # There is no need to wait: Toolvigil sends a page only once it has the evidence.
          group_wait: 1s
          repeat_interval: 4h

    # Toolvigil's own health, from prometheus/rules.yml. One outage makes one page.
    - matchers: ['source="toolvigil-health"']
      receiver: toolvigil-tickets
      group_by: [job]
      routes:
        - matchers: ['severity="critical"']
          receiver: toolvigil-pages

inhibit_rules:
  # Once an incident pages, its warnings make no tickets.
  - source_matchers: ['source="toolvigil"', 'severity="critical"']
    target_matchers: ['source="toolvigil"', 'severity="warning"']
    equal: [incident]

receivers:
  - name: toolvigil-pages
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        url: https://events.pagerduty.com/v2/enqueue
        severity: critical
        description: '{{ with index (or .Alerts.Firing .Alerts) 0 }}{{ if .Labels.reopenings }}Reopened: {{ end }}{{ or .Annotations.incident_title .Annotations.summary }}. {{ .Annotations.impact }}{{ end }}'
        client: Toolvigil
        client_url: '{{ (index .Alerts 0).GeneratorURL }}'

  - name: toolvigil-tickets
    slack_configs:
      # Names and summaries may be an attacker's. The replacements break up
      # mentions, links and host names: keep them in any template of your own.
      - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        # A group also ends when a reopening or a merge replaces it, which is no all-clear.
        title: &title >-
          {{ $status := .Status | title }}
          {{- if eq .Status "resolved" }}{{ range .Alerts }}{{ if .Annotations.superseded }}{{ $status = "Superseded" }}{{ end }}{{ end }}
          {{- else if .CommonLabels.reopenings }}{{ $status = "Reopened" }}{{ end }}
          {{- $status }}: Toolvigil {{ with .GroupLabels.incident }}incident {{ . }}{{ else }}health{{ end }}
        fallback: *title
        title_link: '{{ (index .Alerts 0).GeneratorURL }}'
        mrkdwn_in: [pretext]
        text: |-
          {{ with (index (or .Alerts.Firing .Alerts) 0).Annotations.impact -}}
          {{ . | reReplaceAll "[<>]" " " | reReplaceAll "(@|://)" "[$1]" | reReplaceAll "\\.(\\pL)" "[.]$1" }}
          {{ end }}{{ range $i, $alert := .Alerts }}{{ if lt $i 5 -}}
          {{ $alert.Labels.alertname }}: {{ $alert.Annotations.summary | reReplaceAll "[<>]" " " | reReplaceAll "(@|://)" "[$1]" | reReplaceAll "\\.(\\pL)" "[.]$1" }}
          {{ end }}{{ end }}{{ if gt (len .Alerts) 5 }}These are 5 of {{ len .Alerts }} alerts.{{ end }}
