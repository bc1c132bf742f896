# The config that `npm run demo` runs, after setting its variables.
deephaven:
  url: ${DEEPHAVEN_URL}
  auth: { psk: "${DEEPHAVEN_PSK}" }

state_dir: ${STATE_DIR:-./state}

pipelines:
  # One row for each device. A retired device is deleted.
  device_status:
    source:
      type: mqtt
      url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
      client_id: demo-status
      topics: ["plant/{site}/{device}/status"]
    table: { kind: keyed, keys: [Device] }
    columns:
      Device: { type: string, from: topic.device }
      Site: { type: string, from: topic.site }
      Status: { type: string, from: value.status }
      Battery: { type: int, from: value.battery }
      LastSeen: { type: instant, from: value.ts, format: unix_ms }
    delete_when: { value.status: retired }

  # Every reading. One message carries several, and each becomes a row.
  reading_history:
    source:
      type: mqtt
      url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
      client_id: demo-history
      topics: ["plant/{site}/{device}/readings"]
    explode: value.readings
    table: { kind: append }
    columns:
      Time: { type: instant, from: value.ts, format: unix_ms }
      Site: { type: string, from: topic.site }
      Device: { type: string, from: topic.device }
      Sensor: { type: string, from: meta.item_key }
      Value: { type: double, from: item }

  # Only the rows of the latest update cycle. The script keeps an average of them all.
  vibration:
    source:
      type: mqtt
      url: ${MQTT_URL:-mqtt://127.0.0.1:1883}
      client_id: demo-vibration
      topics: ["plant/{site}/{device}/vibration"]
    value: { format: text }
    table:
      kind: blink
      setup: |
        vibration_by_site = vibration.view(["Site", "MmPerSecond"]).avg_by("Site")
    columns:
      Time: { type: instant, from: meta.received }
      Site: { type: string, from: topic.site }
      Device: { type: string, from: topic.device }
      MmPerSecond: { type: double, from: value }
