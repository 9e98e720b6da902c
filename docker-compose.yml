# docs/deployment.md has the commands. Ports are published on loopback only.
name: sparsight

x-service: &service
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than the services' own stop timeout.
  stop_grace_period: 15s
  depends_on:
    setup: {condition: service_completed_successfully}

x-detector-environment: &detector-environment
  SPARSIGHT_LISTEN: ":7420"
  SPARSIGHT_METRICS_LISTEN: ":7421"
  SPARSIGHT_PAGE_LISTEN: ":7422"
  SPARSIGHT_TLS: /run/tls

# Each container sees only its own folder of the secrets.
x-detector-tls: &detector-tls
  {type: volume, source: secrets, target: /run/tls, read_only: true, volume: {subpath: fleet/detector}}

x-nats-tls: &nats-tls
  {type: volume, source: secrets, target: /run/tls, read_only: true, volume: {subpath: cluster/nats}}

x-nats: &nats
  <<: *service
  image: nats:2.15-alpine
  profiles: [cluster]
  entrypoint: [sh, -c, 'NODE=$$HOSTNAME PASSWORD=$$(cat /run/tls/password) exec nats-server -c /etc/nats/nats.conf']

services:
  setup:
    build: {context: ., dockerfile: deploy/Dockerfile, target: tools}
    network_mode: none
    # Other projects' images would make their volumes for another user, so their folders are made here.
    entrypoint: [sh, -c, "sh /setup.sh /secrets && cd /state && mkdir -p prometheus grafana nats-1 nats-2 nats-3"]
    volumes: ["secrets:/secrets", "state:/state", "./deploy/compose/setup.sh:/setup.sh:ro"]

  detector:
    <<: *service
    build: {context: ., dockerfile: deploy/Dockerfile, target: detector}
    environment: *detector-environment
    volumes: [*detector-tls, "detector:/data"]
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:7422:7422"]

  encoder:
    <<: *service
    build: {context: ., dockerfile: deploy/Dockerfile, target: encoder}
    environment:
      SPARSIGHT_LISTEN: ":7410"
      SPARSIGHT_METRICS_LISTEN: ":7411"
      SPARSIGHT_DETECTOR: detector:7420
      SPARSIGHT_TLS: /run/tls
    volumes:
      - {type: volume, source: secrets, target: /run/tls, read_only: true, volume: {subpath: fleet/encoder}}
      - encoder:/data
    ports: ["127.0.0.1:7410:7410"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.17.0
    volumes:
      - {type: volume, source: secrets, target: /run/tls, read_only: true, volume: {subpath: fleet/prometheus}}
      - {type: volume, source: state, target: /prometheus, volume: {subpath: prometheus, nocopy: true}}
      - ./deploy/prometheus:/etc/prometheus:ro

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sparsight.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    tmpfs: [/tmp]
    volumes:
      - {type: volume, source: secrets, target: /run/grafana, read_only: true, volume: {subpath: grafana}}
      - {type: volume, source: state, target: /var/lib/grafana, volume: {subpath: grafana, nocopy: true}}
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

  # Each profile's detectors answer to the name of the plain one, so start them with --scale detector=0.
  detector-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., dockerfile: deploy/Dockerfile, target: detector-cuda}
    environment: *detector-environment
    volumes: [*detector-tls, "detector:/data"]
    networks: {default: {aliases: [detector]}}
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:7422:7422"]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

  detector-cluster:
    <<: *service
    profiles: [cluster]
    build: {context: ., dockerfile: deploy/Dockerfile, target: detector}
    environment:
      <<: *detector-environment
      SPARSIGHT_NATS: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
      SPARSIGHT_NATS_CA: /run/nats/ca.crt
      SPARSIGHT_NATS_CERT: /run/nats/tls.crt
      SPARSIGHT_NATS_KEY: /run/nats/tls.key
      SPARSIGHT_NATS_USER: sparsight
      SPARSIGHT_NATS_PASSWORD_FILE: /run/nats/password
    volumes:
      - *detector-tls
      - {type: volume, source: secrets, target: /run/nats, read_only: true, volume: {subpath: cluster/detector}}
    networks: {default: {aliases: [detector]}}
    ports: ["127.0.0.1:7420-7421:7420"]
    deploy: {replicas: 2}

  nats-1:
    <<: *nats
    hostname: nats-1
    volumes: [*nats-tls, "./deploy/nats:/etc/nats:ro", {type: volume, source: state, target: /data, volume: {subpath: nats-1}}]

  nats-2:
    <<: *nats
    hostname: nats-2
    volumes: [*nats-tls, "./deploy/nats:/etc/nats:ro", {type: volume, source: state, target: /data, volume: {subpath: nats-2}}]

  nats-3:
    <<: *nats
    hostname: nats-3
    volumes: [*nats-tls, "./deploy/nats:/etc/nats:ro", {type: volume, source: state, target: /data, volume: {subpath: nats-3}}]

volumes:
  secrets:
  state:
  detector:
  encoder:
