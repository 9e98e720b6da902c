apiVersion: 1
providers:
  - name: sparsight
    type: file
    options: {path: /etc/grafana/dashboards}
