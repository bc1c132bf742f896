/** Runs the source against an Intake that only records, in place of the runtime. */

import { expect, onTestFinished } from 'vitest';
import { kafkaSource } from '../../../connectors/kafka/index.ts';
import { copyMessage } from '../../../src/plugin.ts';
import { eventually } from '../../support/eventually.ts';
import { recordingLog } from '../../support/log.ts';
import { offerAll } from '../../support/log-stream.ts';
import { uniqueName } from '../../support/names.ts';

export const textOf = (span) => (span ? span.bytes.toString('utf8', span.start, span.end) : span);

export const numbered = (count, from = 0, extra = {}) =>
  Array.from({ length: count }, (_, index) => ({ value: `m${from + index}`, ...extra }));

export function createSource(options, context = {}) {
  const log = recordingLog();
  const parsed = kafkaSource.options.parse({ group: uniqueName('group'), ...options });
  const defaults = { tableKind: 'append', windowMessages: 1000, bufferBytes: 2 ** 24, log };
  return { source: kafkaSource.create(parsed, { ...defaults, ...context }), log, group: parsed.group };
}

export class RecordingIntake {
  messages = [];
  assignments = [];
  rejections = [];
  /** Each change of what was reported. */
  outages = [];
  /** How many more messages are taken before `room` blocks. */
  allowance = Number.POSITIVE_INFINITY;
  /** Makes a drain wait, as an outage of Deephaven does. */
  drainGate = Promise.resolve();
  private wakers = [];

  constructor(private readonly name = 'member') {}

  get values() {
    return this.messages.map(({ value }) => textOf(value));
  }

  get current() {
    return this.assignments.at(-1);
  }

  memberMetadata() {
    return this.name;
  }

  reportOutage(reason) {
    if (reason !== this.outages.at(-1)) this.outages.push(reason);
  }

  allow(count = Number.POSITIVE_INFINITY) {
    this.allowance = count;
    for (const wake of this.wakers.splice(0)) wake();
  }

  async room() {
    while (!(this.current.states && this.current.closes.length === 0 && this.allowance > 0)) {
      await new Promise((resolve) => this.wakers.push(resolve));
    }
  }

  assign(spec) {
    const streams = spec.logs.map(() => this.newStream());
    const record = { spec, streams, states: undefined, closes: [] };
    this.assignments.push(record);
    eventually(async () => {
      if (record.closes.length > 0) return;
      const states = await spec.describe();
      for (const [index, { committed, start, earliest }] of states.entries()) {
        streams[index].next = Math.max(committed?.next ?? start, earliest);
      }
      await spec.commit(streams.map(({ next }) => ({ next, note: 'claimed' })));
      record.states = states;
      this.allow(this.allowance);
    });
    const close = async (how) => {
      record.closes.push(how);
      if (how === 'lost' || !record.states) return;
      await this.drainGate;
      await spec.commit(streams.map(({ next }) => ({ next, note: 'drained' }))).catch(() => {});
    };
    return { streams, close };
  }

  private newStream() {
    const stream = {
      next: Number.NaN,
      end: undefined,
      offer: (message) => {
        if (this.allowance <= 0) return false;
        expect(message.position).toBeGreaterThanOrEqual(stream.next);
        this.allowance--;
        this.messages.push(copyMessage(message));
        stream.next = message.position + 1;
        return true;
      },
      offerAll,
      reject: (message, reason) => {
        this.rejections.push({ message, reason });
        stream.next = message.position + 1;
        return true;
      },
      advance: (next) => {
        stream.next = next;
        return true;
      },
      reportEnd: (end) => {
        stream.end = end;
      },
    };
    return stream;
  }
}

/** Runs one connection until `stop`, or until the test ends. */
export function startSource(options, { intake = new RecordingIntake(), ...context } = {}) {
  const created = createSource(options, context);
  return runSource(created, intake);
}

export function runSource(created, intake) {
  const controller = new AbortController();
  const done = created.source.run(intake, controller.signal);
  let failure: unknown;
  const ended = done.catch((error) => {
    failure = error;
  });
  onTestFinished(() => {
    intake.drainGate = Promise.resolve();
    controller.abort();
    return ended;
  });
  /** Fails at once, and with the cause, if the connection does. */
  const until = async (check) => {
    await eventually(() => failure !== undefined || check(), { interval: 10 });
    if (failure) throw failure;
  };
  return {
    ...created,
    intake,
    done,
    until,
    ready: () => until(() => intake.current?.states !== undefined),
    received: (count) => until(() => expect(intake.messages).toHaveLength(count)),
    stop() {
      controller.abort();
      return done;
    },
  };
}

export function warningsOf(log) {
  return log.lines.filter(({ level }) => level === 'warn' || level === 'error').map(({ message }) => message);
}
