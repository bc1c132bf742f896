"""Deephaven's own Kafka consumer, tuned for throughput. Runs inside the server."""

import json
import threading

from deephaven import json as dh_json
from deephaven.json import jackson
from deephaven.stream.kafka import consumer

import referee

TUNING = {
    "max.poll.records": "20000",
    "max.partition.fetch.bytes": "8388608",
    "receive.buffer.bytes": "-1",
}

JSON_TYPES = {
    "string": dh_json.string_val,
    "boolean": dh_json.bool_val,
    "int": dh_json.int_val,
    "long": dh_json.long_val,
    "double": dh_json.double_val,
    "instant": dh_json.instant_val,
    "decimal": lambda: dh_json.big_decimal_val(allow_string=True),
}


def json_value(node):
    if not isinstance(node, dict):
        return JSON_TYPES[node]()
    if "[]" in node:
        return dh_json.array_val(json_value(node["[]"]))
    return dh_json.object_val({name: json_value(child) for name, child in node.items()})


def value_spec(spec):
    if spec["format"] == "avro":
        return consumer.avro_spec(f"{spec['topic']}-value")
    if spec["format"] == "protobuf":
        return consumer.protobuf_spec(f"{spec['topic']}-value")
    tree = {}
    for column in spec["columns"]:
        node = tree
        for step in column["path"][:-1]:
            node = node.setdefault(step, {})
        node[column["path"][-1]] = column["type"]
    # The streaming parser, which is the faster of Deephaven's two.
    return consumer.object_processor_spec(jackson.provider(json_value(tree)))


def consume(spec):
    table = consumer.consume(
        {**TUNING, **spec["properties"]},
        spec["topic"],
        offsets=consumer.ALL_PARTITIONS_SEEK_TO_BEGINNING,
        key_spec=consumer.KeyValueSpec.IGNORE,
        value_spec=value_spec(spec),
        table_type=consumer.TableType.append() if spec["kind"] == "append" else consumer.TableType.blink(),
    )
    renames = [
        f"{column['name']} = {'_'.join(step for step in column['path'] if step != '[]')}"
        for column in spec["columns"]
        if len(column["path"]) > 1
    ]
    if renames:
        table = table.rename_columns(renames)
    if spec["kind"] == "keyed":
        table = table.last_by("Id")
    return eval(f"table.{spec['finish']}") if spec.get("finish") else table


def start(spec):
    run, spec = referee.current, json.loads(spec)
    for _ in range(run.spec["tables"]):
        with run.scope.open():
            table = consume(spec)
        run.watch(table)

    # Left alone, the server would show new rows only once a second.
    graph = table.j_table.getUpdateGraph()
    finished = threading.Event()

    def refresh():
        while not finished.wait(spec["refreshMs"] / 1000):
            graph.requestRefresh()

    threading.Thread(target=refresh, daemon=True).start()
    run.on_finish.append(finished.set)
