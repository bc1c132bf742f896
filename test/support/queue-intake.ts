/** Runs a queue source against a stand-in pipeline, which acknowledges only when the test says so. */
import { onTestFinished } from 'vitest';
import { bytesOf } from '../../src/core/message.ts';
import { scratchFolder } from '../services/process.ts';
import { eventually } from './eventually.ts';
import { recordingLog } from './log.ts';

export const textOf = (message) => message.value && bytesOf(message.value).toString();
export const headersOf = (message) =>
  Object.fromEntries(message.headerNames().map((name) => [name, bytesOf(message.header(name)).toString()]));
export const numbered = (count: number, from = 0) =>
  Array.from({ length: count }, (_, index) => String(from + index));

export function createSource(type, options, context = {}) {
  const log = recordingLog();
  const stateDirectory = scratchFolder('state');
  const defaults = { tableKind: 'append', windowMessages: 1000, bufferBytes: 2 ** 20, stateDirectory, log };
  return Object.assign(type.create(type.options.parse(options), { ...defaults, ...context }), { log });
}

/** One call of `source.run`, stopped when the test ends. With `eager`, all is acknowledged as it arrives. */
export function startRun(source, { eager = false, full = false, onFlush = () => {} } = {}) {
  const abort = new AbortController();
  let makeRoom: () => void;
  const room = new Promise<void>((resolve) => {
    makeRoom = resolve;
  });
  const run = {
    messages: [],
    /** What `close` was called with. */
    closes: [],
    losses: [],
    /** The states given to `reportSubscription`. */
    subscriptions: [],
    opens: 0,
    backlog: undefined,
    spec: undefined,
    /** A drain waits for this, as it would for Deephaven. */
    drained: Promise.resolve(),
    ended: false,
    /** The error that `run` rejected with, if any. */
    outcome: undefined as Promise<(Error & { code: string; retry: boolean }) | undefined>,
    texts: () => run.messages.map(textOf),
    acknowledge: (count = run.messages.length) => run.spec.acknowledge(run.messages[count - 1].position),
    received: (count: number) => eventually(() => run.messages.length >= count, { interval: 10 }),
    makeRoom() {
      full = false;
      makeRoom();
    },
    stop() {
      abort.abort();
      return run.outcome;
    },
  };
  const open = (spec) => {
    const first = run.messages.length;
    let closed = false;
    run.spec = spec;
    run.opens++;
    return {
      push(message) {
        run.messages.push(message);
        if (eager) spec.acknowledge(message.position);
        return !full;
      },
      flush: onFlush,
      reportBacklog(messages) {
        run.backlog = messages;
      },
      async close(how) {
        run.closes.push(how);
        if (how === 'drain') await run.drained;
        if (how === 'drain' && !closed && !eager && run.messages.length > first) run.acknowledge();
        closed = true;
      },
    };
  };
  const intake = {
    open,
    room: () => room,
    reportLoss: (reason) => run.losses.push(reason),
    reportSubscription: async ({ state }) => void run.subscriptions.push(state),
  };
  run.outcome = source
    .run(intake, abort.signal)
    .catch((error) => error)
    .finally(() => {
      run.ended = true;
    });
  onTestFinished(async () => {
    run.drained = Promise.resolve();
    await run.stop();
  });
  return run;
}

/** The first messages that `peek` shows. */
export async function peekAt(source, count: number) {
  const messages = [];
  for await (const message of source.peek(AbortSignal.timeout(30_000))) {
    if (messages.push(message) === count) break;
  }
  return messages;
}
