"""Answers reader.ts with pydeephaven: one JSON request on each input line, one answer on each output line."""

import base64
import decimal
import json
import math
import sys
import uuid

import pyarrow as pa
from pyarrow import types
from pydeephaven import Session

NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
MILLIS_PER_DAY = 86_400_000


def tagged(tag, value):
    """A value that JSON cannot hold; reader.ts revives it."""
    return {"$": tag, "value": value}


def bigint(value):
    return tagged("bigint", str(value))


def number(value):
    return value if math.isfinite(value) else tagged("number", json.dumps(value))


def signed(data, order="big"):
    return int.from_bytes(data, order, signed=True)


def big_decimal(data):
    return format(decimal.Decimal(f"{signed(data[4:])}e{-signed(data[:4], 'little')}"), "f")


def exact_values(array, java_type=""):
    """pyarrow's own conversion rounds times to microseconds, and knows nothing of Java's big numbers."""
    kind = array.type

    def each(convert, values=array):
        return [None if value is None else convert(value) for value in values.to_pylist()]

    def each_nested(convert):
        return [convert(cell.values) if cell.is_valid else None for cell in array]

    if types.is_dictionary(kind):
        return exact_values(array.dictionary_decode(), java_type)
    if types.is_run_end_encoded(kind):
        return spread_runs(array, exact_values(array.values, java_type))
    if types.is_union(kind):
        return union_values(array)
    if types.is_map(kind):
        return each_nested(lambda pairs: tagged("map", list(zip(*map(exact_values, pairs.flatten())))))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return each_nested(lambda items: exact_values(items, java_type.removesuffix("[]")))
    if types.is_date64(kind):
        return each(lambda millis: millis // MILLIS_PER_DAY, array.view(pa.int64()))
    if types.is_date32(kind):
        return array.view(pa.int32()).to_pylist()
    if types.is_temporal(kind):
        ticks = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        return each(lambda count: bigint(count * NANOS[kind.unit]), ticks)
    if types.is_int64(kind):
        return each(bigint)
    if types.is_uint16(kind):
        return each(chr)
    if types.is_floating(kind):
        return each(number)
    if types.is_decimal(kind):
        return each(lambda value: format(value, "f"))
    if types.is_binary(kind):
        if java_type == "java.math.BigDecimal":
            return each(big_decimal)
        if java_type == "java.math.BigInteger":
            return each(lambda data: bigint(signed(data)))
        return each(lambda data: tagged("bytes", base64.b64encode(data).decode()))
    return array.to_pylist()


def spread_runs(array, run_values):
    values = []
    for end, value in zip(array.run_ends.to_pylist(), run_values):
        values += [value] * (end - len(values))
    return values[array.offset : array.offset + len(array)]


def union_values(array):
    def value_of(cell):
        if not cell.is_valid:
            return None
        member = array.type.field(array.type.type_codes.index(cell.type_code))
        return exact_values(pa.repeat(cell.value, 1), java_type_of(member))[0]

    return [value_of(cell) for cell in array]


def metadata_of(holder):
    return {key.decode(): value.decode() for key, value in (holder.metadata or {}).items()}


def java_type_of(field):
    return metadata_of(field).get("deephaven:type", "")


class Reader:
    def __init__(self, settings):
        for key in ("tls_root_certs", "client_cert_chain", "client_private_key"):
            if key in settings:
                settings[key] = settings[key].encode()
        self.settings = settings
        self.session = None

    def connect(self):
        """Logs in afresh when the server no longer knows the session, as after a restart."""
        if self.session:
            try:
                self.session.config_service.get_configuration_constants()
                return
            except Exception:
                self.session = None
        # A pool of its own, so that an earlier channel's back-off does not delay this one.
        self.session = Session(**self.settings, client_opts=[("grpc.use_local_subchannel_pool", 1)])

    def with_table(self, name, use):
        table = self.session.open_table(name)
        try:
            return use(table)
        finally:
            table.close()

    def columns(self, name):
        data = self.with_table(name, lambda table: table.to_arrow())
        return {
            field.name: [value for chunk in column.chunks for value in exact_values(chunk, java_type_of(field))]
            for field, column in zip(data.schema, data.columns)
        }

    def schema(self, name):
        schema = self.with_table(name, lambda table: table.schema)
        columns = [
            {"name": f.name, "type": java_type_of(f), "arrowType": str(f.type), "metadata": metadata_of(f)}
            for f in schema
        ]
        return {"metadata": metadata_of(schema), "columns": columns}

    def size(self, name):
        return self.with_table(name, lambda table: table.size)

    def tables(self):
        return self.session.tables

    def script(self, code):
        self.session.run_script(code)

    def evaluate(self, expression):
        name = f"answer_{uuid.uuid4().hex}"
        self.script(
            "import json, deephaven, deephaven.column\n"
            f"{name} = deephaven.new_table([deephaven.column.string_col('Json', [json.dumps({expression})])])"
        )
        text = self.columns(name)["Json"][0]
        self.script(f"del {name}")
        return json.loads(text)


def main():
    answers, sys.stdout = sys.stdout, sys.stderr
    reader = Reader(json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reader.connect()
            answer = {"result": getattr(reader, method)(*arguments)}
        except Exception as error:
            answer = {"error": f"{error!r}, caused by {error.__cause__}" if error.__cause__ else str(error)}
        print(json.dumps(answer), file=answers, flush=True)


main()
