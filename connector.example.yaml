# yaml-language-server: $schema=./schemas/connector.schema.json
#
# Keeps the latest state of each order in the live table `orders`. It reads messages such as
#
#   key:   A-1
#   value: {"customer": {"name": "Ada"}, "status": "paid", "total": "61.50", "ts": 1709640000125}
#
# A tombstone, or the status `cancelled`, deletes the order's row.

deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" } # with no key, the bridge logs in anonymously

pipelines:
  orders:
    source:
      type: kafka
      brokers: ["${KAFKA_BROKERS:-localhost:9092}"]
      group: orders-bridge
      topics: [orders]
    table: { kind: keyed, keys: [OrderId] }
    columns:
      OrderId: { type: string, from: key }
      Customer: { type: string, from: value.customer.name }
      Status: { type: string, from: value.status, required: true }
      Total: { type: decimal, from: value.total }
      UpdatedAt: { type: instant, from: value.ts, format: unix_ms }
    delete_when: { value.status: cancelled }
