"""Writes with librdkafka: `sample` as Produce.java does, or interleaved `transactions`."""
import sys

from confluent_kafka import Producer

what, broker, topic = sys.argv[1:]


def sample():
    for partition, compression in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        producer = Producer({"bootstrap.servers": broker, "compression.type": compression, "linger.ms": 1000})
        for n in range(1000):
            producer.produce(
                topic,
                partition=partition,
                key=None if n % 3 == 0 else f"k{n}",
                value=None if n % 10 == 9 else f"é{n}" * (n % 150),
                timestamp=1709640000000 - n * 5000000,
                headers={"n": str(n)} if n % 2 == 0 else None,
            )
            if n < 3:
                producer.flush()
        producer.flush()


def transactions():
    a, b = (
        Producer({"bootstrap.servers": broker, "transactional.id": f"{topic}-{name}", "compression.type": compression})
        for name, compression in [("a", "none"), ("b", "lz4")]
    )

    def write(producer, value):
        # The key of an abort marker, which must not pass for one.
        producer.produce(topic, key=bytes(4), value=value)
        producer.flush()

    for producer in a, b:
        producer.init_transactions()
        producer.list_topics(topic)
        producer.begin_transaction()
    for producer in a, b, a, b:
        write(producer, "aborted")  # offsets 0 to 3
    a.abort_transaction()
    a.begin_transaction()
    write(a, "first")
    write(b, "aborted")
    b.abort_transaction()
    write(a, "second")
    a.commit_transaction()
    b.begin_transaction()
    write(b, "open")  # offset 10, after three markers


{"sample": sample, "transactions": transactions}[what]()
