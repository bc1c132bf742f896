import { expect, onTestFinished, test } from 'vitest';
import { startBridge } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { pipelineOn, range } from '../support/pipelines.ts';

const MESSAGES = 1200;
const columns = { n: 'int', padding: 'string' };
const backlog = range(0, MESSAGES).map((n) => ({ n, padding: String(n).padEnd(4000, 'x') }));

test('pipelines whose tables are full hold what they borrowed, and the others still get every message', async () => {
  const brokers = ['kafka', 'kafka', 'kafka', 'kafka', 'mqtt'] as const;
  const all = await Promise.all(brokers.map((broker) => pipelineOn(broker)));
  const [stuck, healthy] = [all.slice(0, 3), all.slice(3)];
  const pipelinesOf = (some, table) => some.map((each) => each.config({ table, columns }).pipelines);
  const pipelines = Object.assign(
    {},
    ...pipelinesOf(stuck, { kind: 'append', max_rows: 200 }),
    ...pipelinesOf(healthy, { kind: 'append' }),
  );
  const publish = async (each) => {
    for (let from = 0; from < MESSAGES; from += 200) await each.publish(backlog.slice(from, from + 200));
  };
  await Promise.all(stuck.map(publish));
  const bridge = startBridge({ ...all[0].config({}, { memory: '8MiB' }), pipelines });
  onTestFinished(() => bridge.stop('SIGKILL'));
  for (const { name } of stuck)
    await bridge.waitForLog((line) => line.pipeline === name && /max_rows/.test(JSON.stringify(line)));

  await Promise.all(healthy.map(publish));
  for (const { reader, name, holds } of healthy) {
    await eventually(async () => expect(await reader.size(name)).toBe(MESSAGES));
    await holds(range(0, MESSAGES));
  }
  for (const { holds } of stuck) await holds(range(0, 200));
});
