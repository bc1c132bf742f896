# DEEPHAVEN_PSK=... RABBITMQ_PASSWORD=... docker compose -f docker/compose.yaml up --build
name: deephaven-bridge

services:
  bridge:
    build: { context: .., dockerfile: docker/Dockerfile }
    restart: unless-stopped
    environment:
      DEEPHAVEN_PSK: ${DEEPHAVEN_PSK:?choose a key for Deephaven}
      RABBITMQ_PASSWORD: ${RABBITMQ_PASSWORD:?choose a password for RabbitMQ}
    volumes:
      - ./connector.yaml:/etc/dh-bridge/connector.yaml:ro
      - bridge-state:/var/lib/dh-bridge
    ports: ["127.0.0.1:9464:9464"]
    # The bridge waits for each of these by itself.
    depends_on: [deephaven, kafka, rabbitmq, mosquitto]

  deephaven:
    image: ghcr.io/deephaven/server:42.7
    restart: unless-stopped
    environment:
      START_OPTS: -Xmx4g -Dauthentication.psk=${DEEPHAVEN_PSK}
    ports: ["127.0.0.1:10000:10000"]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A restore can bring back only what Kafka still holds.
      KAFKA_LOG_RETENTION_MS: -1
    volumes: ["kafka-data:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]

  rabbitmq:
    image: rabbitmq:4.2
    restart: unless-stopped
    # RabbitMQ files its data under the host's name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: bridge
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    volumes: ["rabbitmq-data:/var/lib/rabbitmq"]
    ports: ["127.0.0.1:5672:5672"]

  mosquitto:
    image: eclipse-mosquitto:2.0.20
    restart: unless-stopped
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto-data:/mosquitto/data
    ports: ["127.0.0.1:1883:1883"]

volumes:
  bridge-state:
  kafka-data:
  rabbitmq-data:
  mosquitto-data:
