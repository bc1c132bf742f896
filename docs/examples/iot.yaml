# An IoT feed. Devices publish one value on each topic, such as 21.5 on home/lamp/temperature,
# and the table has one row for each device.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" }

pipelines:
  devices:
    source:
      type: mqtt
      url: ${MQTT_URL:-mqtt://localhost}
      client_id: home-bridge
      topics: ["home/{device}/{reading}"]
    value: { format: text }
    table: { kind: keyed, keys: [Device], update: merge }
    columns:
      Device: { type: string, from: topic.device }
      Temperature: { type: double, from: value, when: { topic.reading: temperature }, null_if: unavailable }
      Power: { type: boolean, from: value, when: { topic.reading: power } }
