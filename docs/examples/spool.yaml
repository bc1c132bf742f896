# Uses the source and the format of spool-plugin.js. Move finished files into the folder; they are deleted once safe.
deephaven:
  url: ${DEEPHAVEN_URL:-grpc://localhost:10000}
  auth: { psk: "${DEEPHAVEN_PSK:-}" }
plugins: [./spool-plugin.js]

pipelines:
  readings:
    source: { type: spool, folder: ./inbox }
    value: { format: pairs }
    table: { kind: append }
    columns:
      File: { type: string, from: topic }
      level: int
