"""Runs a Deephaven server until a signal ends it. Arguments: the port, then JVM options."""

import signal
import sys

from deephaven_server import Server

Server(host="127.0.0.1", port=int(sys.argv[1]), jvm_args=sys.argv[2:]).start()
print("Deephaven is ready", file=sys.__stdout__, flush=True)
while True:
    signal.pause()
