# An event bus into a blink table. Deephaven keeps the last 10,000 events and a running count, and no more.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" }

pipelines:
  events:
    source:
      type: rabbitmq
      url: ${RABBITMQ_URL:-amqp://localhost}
      queue: events
      declare: { type: quorum }
      bindings: [{ exchange: shop, exchange_type: topic, routing_key: "{service}.{event}" }]
    table:
      kind: blink
      setup: |
        from deephaven import ring_table
        recent_events = ring_table(events, 10_000)
        event_counts = events.count_by("Count", by=["Service", "Event"])
    columns:
      Service: { type: string, from: topic.service }
      Event: { type: string, from: topic.event }
      Received: { type: instant, from: meta.received }
      Body: { type: json, from: value }
