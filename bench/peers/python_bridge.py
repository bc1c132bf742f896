"""The bridge that a user would write: paho or pika, pyarrow.json and pydeephaven, acknowledging last."""

import io
import json
import sys
import time
import warnings

import pyarrow as pa
import pyarrow.json
from pydeephaven import Session

ARROW_TYPES = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
}
INTERVAL_SECONDS = 0.1

spec = json.loads(sys.argv[1])
schema = pa.schema([(column["name"], ARROW_TYPES[column["type"]]) for column in spec["columns"]])
session = Session(**spec["session"])
table = session.input_table(schema=schema)
session.bind_table(spec["table"], table)
session.run_script(spec["setup"])
payloads, tags = [], []


def pump(receive, acknowledge):
    while True:
        due = time.monotonic() + INTERVAL_SECONDS
        while len(payloads) < spec["window"] // 2 and time.monotonic() < due:
            receive()
        if not payloads:
            continue
        options = pyarrow.json.ParseOptions(explicit_schema=schema)
        upload = session.import_table(pyarrow.json.read_json(io.BytesIO(b"\n".join(payloads)), parse_options=options))
        table.add(upload)
        upload.close()
        acknowledge()
        payloads.clear()
        tags.clear()


def keep(payload, tag):
    payloads.append(payload)
    tags.append(tag)


def from_mqtt():
    from paho.mqtt import client as mqtt
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, spec["name"], protocol=mqtt.MQTTv5, manual_ack=True)
    client.on_message = lambda _client, _data, message: keep(message.payload, message.mid)
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = spec["window"]
    client.connect("127.0.0.1", spec["port"], clean_start=False, properties=properties)

    def receive():
        before = len(payloads)
        client.loop_read()
        # Waiting on the socket costs as much as reading a message, so it is done only when nothing came.
        if len(payloads) == before:
            client.loop(0.01)

    def acknowledge():
        for tag in tags:
            client.ack(tag, 1)

    pump(receive, acknowledge)


def from_rabbitmq():
    import pika

    warnings.filterwarnings("ignore", "BlockingConnection is deprecated")
    connection = pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", spec["port"]))
    channel = connection.channel()
    channel.basic_qos(prefetch_count=spec["window"])
    channel.basic_consume(spec["name"], lambda _channel, method, _properties, body: keep(body, method.delivery_tag))
    pump(lambda: connection.process_data_events(0.01), lambda: channel.basic_ack(tags[-1], multiple=True))


from_mqtt() if spec["broker"] == "mqtt" else from_rabbitmq()
