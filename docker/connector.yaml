# The bridge's config in compose.yaml: one pipeline for each broker.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://deephaven:10000}
  auth: { psk: "${DEEPHAVEN_PSK}" }
state_dir: ${STATE_DIR:-/var/lib/dh-bridge}
http: { listen: "${HTTP_LISTEN:-0.0.0.0:9464}" }

pipelines:
  trades:
    source:
      type: kafka
      brokers: ["${KAFKA_BROKERS:-kafka:19092}"]
      group: trades-bridge
      topics: [trades]
    table: { kind: append }
    columns:
      Symbol: { type: string, from: value.symbol }
      Price: { type: double, from: value.price }

  alarms:
    source:
      type: rabbitmq
      url: ${RABBITMQ_URL:-amqp://rabbitmq}
      username: ${RABBITMQ_USER:-bridge}
      password: ${RABBITMQ_PASSWORD}
      queue: alarms
      declare: { type: quorum }
    table: { kind: append }
    columns:
      Level: { type: string, from: value.level }
      Text: { type: string, from: value.text }

  device_status:
    source:
      type: mqtt
      url: ${MQTT_URL:-mqtt://mosquitto}
      client_id: plant-bridge
      topics: ["plant/{device}/status"]
    table: { kind: keyed, keys: [Device] }
    columns:
      Device: { type: string, from: topic.device }
      Status: { type: string, from: value.status }
