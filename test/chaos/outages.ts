/** Two measurements from Kafka: a frozen Deephaven under a backlog, and the time that a crash costs. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startBridge } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { withAdmin } from '../support/kafka.ts';
import { uniqueName } from '../support/names.ts';
import { readerOf } from '../support/reader.ts';
import { brokers } from './brokers.ts';
import { Ledger } from './ledger.ts';

export async function measureOutages(deephaven, { seed, messages, freezeMs }) {
  const name = uniqueName('outage');
  const [broker, reader] = await Promise.all([brokers.kafka(name), readerOf(deephaven)]);
  const ledger = new Ledger(seed, messages);
  const source = broker.source('append');
  const pipelines = {
    [name]: { source, table: { kind: 'append' }, columns: { n: 'int', key: 'int', op: 'string' } },
  };
  let bridge = startBridge({ deephaven: deephaven.config, pipelines });

  async function publishUpTo(end: number) {
    while (ledger.sent < end) {
      const numbers = Array.from({ length: Math.min(broker.chunk, end - ledger.sent) }, () => ledger.sent++);
      await broker.publish(numbers.map((n) => ({ key: ledger.keyOf(n), payload: ledger.payloadOf(n) })));
      ledger.confirmed.fill(1, 0, ledger.sent);
    }
  }
  const judge = async () => ledger.judgeRows((await reader.columns(name)).n as number[]);
  const caughtUp = () =>
    eventually(async () => (await judge()).lost === 0, { timeout: 180_000, interval: 500 });
  const members = () =>
    withAdmin(broker.server, async (admin) => {
      const { groups } = await admin.describeGroups([source.group]);
      return groups[0].members.map(({ memberId }) => memberId).join();
    });

  try {
    await publishUpTo(1000);
    await caughtUp();
    await bridge.stop('SIGKILL');
    const [killedAt, sizeAtKill] = [performance.now(), await reader.size(name)];
    bridge = startBridge(bridge.file);
    await publishUpTo(2000);
    await eventually(async () => (await reader.size(name)) > sizeAtKill);
    const crashSeconds = (performance.now() - killedAt) / 1000;

    const memberBefore = await members();
    deephaven.pause();
    await Promise.all([publishUpTo(messages), sleep(freezeMs)]).finally(() => deephaven.resume());
    const peakMegabytes =
      Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${bridge.pid}/status`, 'utf8'))[1]) / 1000;
    await caughtUp();
    return {
      crashSeconds,
      peakMegabytes,
      stayedInGroup: memberBefore === (await members()),
      verdict: await judge(),
    };
  } finally {
    await bridge.stop('SIGKILL');
  }
}
