"""Runs inside Deephaven, and times and checks every contender in the same way.

A verdict goes to a file, because asking the server while the clock runs would take the update graph's lock.
"""

import gc
import json
import os
import time

import jpy
import numpy
from deephaven import agg
from deephaven.liveness_scope import LivenessScope
from deephaven.table_listener import listen

PyObject = jpy.get_type("org.jpy.PyObject")
System = jpy.get_type("java.lang.System")

# The warm clock starts once this share of the input has arrived, so that a new process has compiled its code.
WARM_SHARE = 0.3


def only_row(table):
    return next(table.iter_dict(), {})


def collect_garbage():
    PyObject.cleanup()
    gc.collect()
    System.gc()


class Watch:
    """Notes when one table gets its first rows, how far it has come, and when it holds all that is expected."""

    def __init__(self, run, table):
        self.run, self.table = run, table
        self.first = None
        self.done = False
        self.share = 0
        self.highest = numpy.full(run.spec["partitions"], -1)
        self.totals = table.agg_by([agg.count_("rows"), agg.sum_("seqSum = Seq")])
        self.sums = {name: self.totals.j_table.getColumnSource(name) for name in ("rows", "seqSum")}
        self.hashes = self.sum_hashes() if run.spec["checksum"] == "live" else None
        self.listeners = [
            listen(table, self.on_rows, on_error=run.fail),
            listen(self.totals, self.on_totals, on_error=run.fail),
        ]

    def sum_hashes(self):
        return self.table.view(self.run.spec["formulas"]).sum_by()

    def on_rows(self, update, is_replay):
        now = time.monotonic()
        if (self.run.warm is None or self.first is None) and not update.j_table_update.empty():
            self.first = self.first or now
            self.note_share(update)
            self.run.note_warmth(now)
        if self.run.spec.get("latency"):
            self.run.latencies.extend((now * 1e3 - update.added("SentMicros")["SentMicros"] / 1e3).tolist())
        self.run.conclude()

    def note_share(self, update):
        """How much of the input the rows so far stand for."""
        spec = self.run.spec
        if spec["kind"] != "keyed":
            self.share += update.j_table_update.added().size() / spec["expected"]["rows"]
            return
        # A keyed table shows no count of messages, but it does show how far each partition has been read.
        for seqs in update.added("Seq")["Seq"], update.modified("Seq")["Seq"]:
            for partition in range(spec["partitions"]):
                own = seqs[seqs % spec["partitions"] == partition] // spec["partitions"]
                self.highest[partition] = own.max(initial=self.highest[partition])
        self.share = int((self.highest + 1).sum()) / spec["messages"]

    def on_totals(self, update, is_replay):
        # Read in place, because what the referee spends in each cycle counts as the contender's.
        row, expected = self.totals.j_table.getRowSet().firstRowKey(), self.run.spec["expected"]
        self.done = row >= 0 and all(column.getLong(row) == expected[name] for name, column in self.sums.items())
        self.run.conclude()

    def result(self):
        result = only_row(self.totals)
        if self.run.spec["checksum"] != "none":
            hashes = self.sum_hashes() if self.hashes is None else self.hashes
            result["checksum"] = sum(only_row(hashes).values())
        return result

    def close(self):
        for listener in self.listeners:
            listener.stop()
        # The listeners and this object hold each other across the two heaps, where neither collector sees it.
        vars(self).clear()


class Run:
    def __init__(self, variables, spec):
        self.variables, self.names_before = variables, set(variables)
        self.spec = spec
        self.scope = LivenessScope()
        self.watches, self.latencies, self.on_finish = [], [], []
        self.concluded = False
        self.warm = None
        collect_garbage()
        self.cpu_before = time.process_time()

    def watch(self, table):
        with self.scope.open():
            self.watches.append(Watch(self, table))

    def note_warmth(self, now):
        share = sum(watch.share for watch in self.watches) / self.spec["tables"]
        if self.warm is None and share >= WARM_SHARE:
            self.warm = {"time": now, "share": share, "cpu": time.process_time() - self.cpu_before}

    def conclude(self):
        if sum(bool(watch.done and watch.first) for watch in self.watches) < self.spec["tables"]:
            return
        # The two listeners of a cycle run in either order.
        if self.spec.get("latency") and len(self.latencies) < self.spec["messages"]:
            return
        first = min(watch.first for watch in self.watches)
        cpu = time.process_time() - self.cpu_before
        self.tell(first=first, warm=self.warm, last=time.monotonic(), cpu=cpu, latencies=self.latencies)

    def fail(self, error):
        self.tell(error=str(error))

    def tell(self, **verdict):
        if self.concluded:
            return
        self.concluded = True
        path = self.spec["verdictFile"]
        with open(f"{path}.new", "w") as file:
            json.dump(verdict, file)
        os.rename(f"{path}.new", path)

    def finish(self):
        """Gives what each table holds, and leaves the server as it was."""
        try:
            with self.scope.open():
                return [watch.result() for watch in self.watches]
        finally:
            for action in self.on_finish:
                action()
            for watch in self.watches:
                watch.close()
            self.watches.clear()
            self.scope.release()
            for name in set(self.variables) - self.names_before:
                del self.variables[name]
            # Java lets go of a listener, then Python of its table, and only the next collection frees the rows.
            if self.spec["kind"] != "blink":
                collect_garbage()


current = None
# Spares each collection a walk over all the modules that are loaded.
gc.freeze()


def begin(variables, spec):
    global current
    current = Run(variables, json.loads(spec))
