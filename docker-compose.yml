# The services have no TLS or authentication, so ports are published on loopback only.
name: sparsight

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  # Longer than the services' own stop timeout.
  stop_grace_period: 15s

services:
  detector:
    <<: *service
    command: [sparsight-detector]
    environment:
      SPARSIGHT_LISTEN: ":7420"
      SPARSIGHT_METRICS_LISTEN: ":7421"
    ports: ["127.0.0.1:7420:7420"]

  encoder:
    <<: *service
    command: [sparsight-encoder]
    environment:
      SPARSIGHT_LISTEN: ":7410"
      SPARSIGHT_METRICS_LISTEN: ":7411"
      SPARSIGHT_DETECTOR: detector:7420
      SPARSIGHT_SOURCE: compose
    ports: ["127.0.0.1:7410:7410"]
    # The encoder stops first, and so can empty its queue.
    depends_on: [detector]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped
