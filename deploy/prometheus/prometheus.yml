global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: sparsight-encoder
    scheme: https
    tls_config: &monitor
      ca_file: /run/tls/ca.crt
      cert_file: /run/tls/tls.crt
      key_file: /run/tls/tls.key
    static_configs:
      - targets: ["encoder:7411"]
  - job_name: sparsight-detector
    scheme: https
    tls_config: {<<: *monitor, server_name: detector}
    # One name may stand for several detectors.
    dns_sd_configs: [{names: [detector], type: A, port: 7421}]
