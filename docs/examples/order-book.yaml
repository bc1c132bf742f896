# An order book with a row for each price level. A snapshot replaces its symbol's levels, and a delta changes some.
#   {"type":"snapshot","s":"BTC","b":[["61.5","3"],["61.4","8"]],"a":[["61.6","2"]]}
#   {"type":"delta","s":"BTC","b":[["61.6","1"]],"a":[["61.6","0"],["61.7","4"]]}
# The messages have the symbol as their Kafka key, which keeps each book in order.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" }

pipelines:
  book:
    source:
      type: kafka
      brokers: ["${KAFKA_BROKERS:-localhost:9092}"]
      group: book-bridge
      topics: [depth]
    where: { value.type: [snapshot, delta] }
    explode: { bid: value.b, ask: value.a }
    delete_when: { "item[1]": 0 }
    replace: { when: { value.type: snapshot }, scope: [Symbol] }
    table:
      kind: keyed
      keys: [Symbol, Side, Price]
      setup: |
        best_bids = book.where("Side = `bid`").view(["Symbol", "Bid = Price"]).max_by("Symbol")
        best_asks = book.where("Side = `ask`").view(["Symbol", "Ask = Price"]).min_by("Symbol")
        top_of_book = best_bids.natural_join(best_asks, "Symbol")
    columns:
      Symbol: { type: string, from: value.s }
      Side: { type: string, from: meta.branch }
      Price: { type: decimal, from: "item[0]" }
      Size: { type: double, from: "item[1]" }
