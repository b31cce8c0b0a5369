# Three brokers, Prometheus and Grafana: docker compose -f deploy/compose.yml up
# Nobody logs in, so every port is published on loopback alone.
name: klamm

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 1m
  # `up --wait` returns once the node's replicas have caught up, so that the next one may stop.
  healthcheck:
    test: [CMD, curl, --fail-with-body, --silent, --noproxy, "*", "http://127.0.0.1:9644/insyncz"]
    interval: 5s
    start_period: 24h

x-settings: &settings
  KLAMM_CONTROLLER_QUORUM_VOTERS: 1@klamm-1:9093,2@klamm-2:9093,3@klamm-3:9093
  # Other containers use INTERNAL, and programs on the host HOST.
  KLAMM_LISTENERS: INTERNAL://:9092,CONTROLLER://:9093,HOST://:9094
  KLAMM_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
  KLAMM_INTER_BROKER_LISTENER_NAME: INTERNAL
  KLAMM_CONSOLE_LISTENER_NAME: INTERNAL
  KLAMM_MIN_INSYNC_REPLICAS: "2"

services:
  klamm-1:
    <<: *node
    environment:
      <<: *settings
      KLAMM_NODE_ID: "1"
      KLAMM_ADVERTISED_LISTENERS: INTERNAL://klamm-1:9092,HOST://127.0.0.1:19092
      KLAMM_CONSOLE_ORIGINS: http://127.0.0.1:19644
    ports: ["127.0.0.1:19092:9094", "127.0.0.1:19644:9644"]
    volumes: ["klamm-1:/var/lib/klamm"]

  klamm-2:
    <<: *node
    environment:
      <<: *settings
      KLAMM_NODE_ID: "2"
      KLAMM_ADVERTISED_LISTENERS: INTERNAL://klamm-2:9092,HOST://127.0.0.1:29092
      KLAMM_CONSOLE_ORIGINS: http://127.0.0.1:29644
    ports: ["127.0.0.1:29092:9094", "127.0.0.1:29644:9644"]
    volumes: ["klamm-2:/var/lib/klamm"]

  klamm-3:
    <<: *node
    environment:
      <<: *settings
      KLAMM_NODE_ID: "3"
      KLAMM_ADVERTISED_LISTENERS: INTERNAL://klamm-3:9092,HOST://127.0.0.1:39092
      KLAMM_CONSOLE_ORIGINS: http://127.0.0.1:39644
    ports: ["127.0.0.1:39092:9094", "127.0.0.1:39644:9644"]
    volumes: ["klamm-3:/var/lib/klamm"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090", "127.0.0.1:3000:3000"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../grafana/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    # Its data source looks for Prometheus on 127.0.0.1.
    network_mode: service:prometheus
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      KLAMM_DASHBOARDS: /dashboards
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/dashboards:ro

volumes:
  klamm-1:
  klamm-2:
  klamm-3:
