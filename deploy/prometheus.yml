global:
  scrape_interval: 15s

scrape_configs:
  - job_name: sparsight-encoder
    static_configs:
      - targets: ["encoder:7411"]
  - job_name: sparsight-detector
    static_configs:
      - targets: ["detector:7421"]
