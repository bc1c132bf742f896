/** Publishes numbered messages while things are killed, paused and cut, then compares the tables with the ledger. */
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../support/eventually.ts';
import { Ledger, mix } from './ledger.ts';
import { setStage } from './stage.ts';

export interface ChaosOptions {
  broker: string;
  seed: number;
  messages: number;
  /** Each round brings every fault once, in a seeded order. */
  rounds: number;
  /** Between two faults. */
  gapMs: number;
  /** The longest pause. Past Kafka's session timeout, a paused replica wakes to find its partitions gone. */
  pauseMs: number;
  /** Restricts the faults to those named. */
  only?: string[];
  say?(line: string): void;
}

/** A client whose broker stops at the wrong moment may never settle. */
const giveUp = () =>
  sleep(20_000, undefined, { ref: false }).then(() => Promise.reject(new Error('No answer.')));

export async function runChaos(deephaven, options: ChaosOptions) {
  const { seed, rounds, gapMs, pauseMs, say = () => {} } = options;
  const stage = await setStage(options.broker, deephaven);
  const { broker, proxy, replicas } = stage;
  const ledger = new Ledger(seed, options.messages);
  let draws = 0;
  const random = () => mix(seed * 1000 + draws++) / 2 ** 32;
  const earlierLives = { lost: 0, invented: 0, repeated: 0 };
  let firstOfThisLife = 0;
  let brokerIsReady: Promise<unknown>;

  async function hold(subject, milliseconds: number) {
    subject.pause();
    await sleep(milliseconds);
    subject.resume();
  }
  async function restartReplica(index: number, signal: NodeJS.Signals) {
    await replicas[index].stop(signal);
    await sleep(random() * 500);
    stage.startAgain(index);
  }
  const nextWrite = `s/_bridge_`;
  const faults = {
    'kill the bridge': () => restartReplica(0, 'SIGKILL'),
    'kill the replica': () => restartReplica(1, 'SIGKILL'),
    'stop the replica': () => restartReplica(1, 'SIGTERM'),
    'pause the bridge': () => hold(replicas[0], pauseMs),
    'pause the broker': () => hold(broker.server, (random() * pauseMs) / 3),
    'pause Deephaven': () => hold(deephaven, (random() * pauseMs) / 3),
    'restart the broker': () => {
      const stoppedAt = Date.now();
      const restart = broker.server.restart(broker.crash);
      if (broker.forgetsShares) brokerIsReady = restart.then(() => stage.sharedAgain(stoppedAt));
      return restart.then(() => brokerIsReady);
    },
    'cut before an answer': async () => {
      for (let cuts = 0; cuts < 5; cuts++) {
        await Promise.race([proxy.cutBeforeAnswer(nextWrite), sleep(1000)]);
        await sleep(200 + random() * 400);
      }
    },
    'kill the bridge before an answer': async () => {
      await Promise.race([proxy.holdAnswersAfter(nextWrite), sleep(1000)]);
      await sleep(500);
      await restartReplica(0, 'SIGKILL');
      proxy.release();
    },
    'kill Deephaven': async () => {
      // A restore would hide what went wrong so far, so that is judged first.
      for (const table of [stage.append, stage.blink]) {
        const { n = [] } = await table().catch(() => ({ n: [] }));
        const { invented, repeated } = ledger.judgeRows(n);
        earlierLives.invented += invented;
        earlierLives.repeated += repeated;
      }
      await deephaven.stop('SIGKILL');
      firstOfThisLife = Math.min(ledger.count, ledger.sent);
      await deephaven.start();
    },
  };
  const shuffled = (names: string[]) =>
    names
      .map((name) => [random(), name] as const)
      .sort(([a], [b]) => a - b)
      .map(([, name]) => name);
  const names = options.only ?? Object.keys(faults);
  const schedule = Array.from({ length: rounds }, () => shuffled(names)).flat();
  // The last life of the server is the one that is judged in full, so it gets a good share of the faults.
  const lastKill = schedule.lastIndexOf('kill Deephaven');
  if (lastKill >= 0)
    schedule.splice(Math.max(0, schedule.length - names.length), 0, ...schedule.splice(lastKill, 1));

  /** Publishes at an even pace, so that messages are under way whenever a fault strikes. */
  async function publishUpTo(end: number, overMs: number) {
    const chunk = Math.min(broker.chunk, Math.ceil((end - ledger.sent) / 20));
    const pace = (overMs * chunk) / (end - ledger.sent);
    while (ledger.sent < end) {
      await brokerIsReady;
      const numbers = Array.from(
        { length: Math.min(chunk, end - ledger.sent) },
        (_, index) => ledger.sent + index,
      );
      ledger.sent += numbers.length;
      const sending = broker.publish(
        numbers.map((n) => ({ key: ledger.keyOf(n), payload: ledger.payloadOf(n) })),
      );
      const [{ status }] = await Promise.allSettled([Promise.race([sending, giveUp()]), sleep(pace)]);
      if (status === 'fulfilled') {
        ledger.confirmed.fill(1, numbers[0], ledger.sent);
        continue;
      }
      // A client that has been given up on may still deliver, after later messages.
      const noteOvertaken = (until: number) => {
        for (const n of numbers) ledger.overtakenUntil.set(n, until);
      };
      noteOvertaken(ledger.count);
      void Promise.allSettled([sending]).then(() => noteOvertaken(ledger.sent));
      await sleep(1000);
    }
  }

  try {
    await eventually(() => stage.blink());
    for (const [index, fault] of schedule.entries()) {
      say(`${fault}, after ${ledger.sent} messages`);
      const share = Math.round((ledger.count * (index + 1)) / schedule.length);
      const strike = sleep(gapMs * (0.3 + random() / 2)).then(faults[fault]);
      await Promise.all([publishUpTo(share, gapMs), strike]);
    }

    let verdicts = {};
    const judge = async () => {
      const [keyed, append, blink] = [await stage.keyed(), await stage.append(), await stage.blink()];
      const book = await stage.book();
      verdicts = {
        keyed: ledger.judgeKeys(keyed.key, keyed.n),
        book: ledger.judgeKeys(book.key, book.n, { isBook: true }),
        append: ledger.judgeRows(append.n),
        blink: ledger.judgeRows(blink.n, firstOfThisLife),
      };
      return Object.values(verdicts).every(({ lost }) => lost === 0);
    };
    await eventually(judge, { timeout: 120_000, interval: 1000 }).catch(() => {});
    const exitCodes = await Promise.all(replicas.map((replica) => replica.stop()));
    await judge();
    return {
      verdicts: {
        ...verdicts,
        'dead letters': ledger.judgeDeadLetters(await stage.deadLetters()),
        'earlier lives': earlierLives,
      },
      confirmed: ledger.confirmed.reduce((sum, flag) => sum + flag, 0),
      faults: schedule.length,
      failures: stage.everStarted.flatMap(({ logs }) => logs.filter(({ level }) => level === 'error')),
      exitCodes,
      log: stage.everStarted.map(({ stderr, pid }) => `process ${pid}\n${stderr}`).join('\n'),
    };
  } finally {
    await stage.close();
  }
}

/** A queue's window by default, where the pipelines share the memory. */
const WINDOW = 8192;

/** What the result has against the promise: nothing lost or invented, and repeats only of a queue's window. */
export function violations(broker: string, { verdicts, failures, faults }) {
  const allowed = { lost: 0, invented: 0, repeated: broker === 'kafka' ? 0 : faults * WINDOW };
  return [
    ...Object.entries(verdicts).flatMap(([table, verdict]) =>
      Object.keys(allowed)
        .filter((count) => verdict[count] > allowed[count])
        .map((count) => `${table}: ${verdict[count]} ${count}`),
    ),
    ...failures.map(({ pipeline, message }) => `${pipeline}: ${message}`),
  ];
}
