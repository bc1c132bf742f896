# A database table, mirrored through Debezium: snapshots, inserts, updates and deletes.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" }

pipelines:
  customers:
    source:
      type: kafka
      brokers: ["${KAFKA_BROKERS:-localhost:9092}"]
      group: customers-bridge
      topics: [shop.public.customers]
    value: { format: json, envelope: debezium }
    table: { kind: keyed, keys: [id] }
    columns:
      id: long
      name: string
      ChangedAt: { type: instant, from: envelope.ts_ms, format: unix_ms }
