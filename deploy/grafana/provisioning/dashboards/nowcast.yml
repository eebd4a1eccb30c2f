apiVersion: 1
providers:
  - name: nowcast
    folder: nowcast
    type: file
    options: {path: /etc/grafana/dashboards}
