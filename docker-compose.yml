# One machine, with every port on loopback. docs/production.md explains it.
name: minanswers

x-minanswers: &minanswers
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    MINANSWERS_KAFKA: kafka:19092
    MINANSWERS_REDIS: redis://redis:6379/0

services:
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  redis:
    image: redis:8.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep PONG"]
      interval: 5s

  service:
    <<: *minanswers
    restart: unless-stopped
    # Inside its container the service listens beyond loopback, so it needs a token. The first start draws one.
    command:
      - sh
      - -c
      - |
        [ -s /token/value ] || python -c "import secrets; print(secrets.token_hex(16), end='')" > /token/value
        MINANSWERS_HTTP_TOKEN=$$(cat /token/value) exec minanswers serve
    ports: ["127.0.0.1:8742:8742"]
    volumes: ["token:/token"]
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}

  crowd:
    <<: *minanswers
    profiles: [crowd]
    command: [minanswers, demo, --live]
    healthcheck: {disable: true}
    depends_on:
      service: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "token:/token:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
    depends_on:
      service: {condition: service_healthy}

volumes:
  kafka:
  redis:
  token:
