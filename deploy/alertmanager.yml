# Every alert goes to one webhook. Compose mounts its URL as a secret; `nowcast up` writes it into a copy.
route:
  receiver: operator
  group_by: [city, alertname]
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h

receivers:
  - name: operator
    webhook_configs:
      - url_file: /run/secrets/alert_webhook
