/** Several processes around one topic and one table. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startDeephaven } from '../services/deephaven.ts';
import { runCommand, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { produce, withAdmin } from '../support/kafka.ts';
import { GROUP_REQUESTS, startKafkaProxy, WITHOUT_TOPIC_IDS } from '../support/kafka-proxy.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';
import { startProxy } from '../support/proxy.ts';

const holdsInAnyOrder = (kafka, values) =>
  eventually(async () => expect((await kafka.column()).toSorted((a, b) => a - b)).toEqual(values));

test.each([
  ['with', {}],
  ['without', WITHOUT_TOPIC_IDS],
])(
  'a replica that is cut off from its group but can still fetch repeats nothing, %s topic ids',
  async (_, maxVersions) => {
    const kafka = await pipelineOn('kafka');
    const near = await startKafkaProxy(kafka.server, { maxVersions });
    const far = await startKafkaProxy(kafka.server, { maxVersions, delayMs: 150 });
    const cutOff = await kafka.start({ source: { brokers: near.brokers, session_timeout: '4s' } });
    await cutOff.reaches('live');
    let [published, isPublishing] = [0, true];
    const publishing = (async () => {
      for (; isPublishing; published += 10) {
        await Promise.all([kafka.publish(numbered(published, published + 10)), sleep(30)]);
      }
    })();

    near.dropped = GROUP_REQUESTS;
    const heir = await kafka.start({ source: { brokers: far.brokers } });
    await eventually(async () => expect(await heir.metrics()).toMatch(/messages_total\{.*\} [1-9]/)).finally(
      () => {
        isPublishing = false;
      },
    );
    await publishing;
    await kafka.publish(numbered(published, published + 1));
    await eventually(async () => expect(await kafka.column()).toContain(published));
    expect(await kafka.column()).toEqual(range(0, published + 1));
    await heir.reaches('live');
  },
);

describe('a newcomer is refused, and the first carries on,', () => {
  async function expectRefusal(kafka, pipeline, top, refusal) {
    await kafka.publish(numbered(0, 10));
    const first = await kafka.start();
    await holdsInAnyOrder(kafka, range(0, 10));
    const newcomer = await kafka.start(pipeline, top);
    await newcomer.waitForLog(refusal);
    expect(await newcomer.exited).toBe(1);
    await kafka.publish(numbered(10, 20));
    await holdsInAnyOrder(kafka, range(0, 20));
    await first.reaches('live');
  }

  test('when it copies the topic into the table under another group', async () => {
    const kafka = await pipelineOn('kafka', { partitions: 2 });
    await expectRefusal(kafka, { source: { group: `${kafka.name}-other` } }, {}, /TABLE_IN_USE/);
  });

  test('when it writes to another server', async () => {
    const [kafka, other] = await Promise.all([
      pipelineOn('kafka', { partitions: 2 }),
      startDeephaven({ heap: '512m' }),
    ]);
    onTestFinished(() => other.stop('SIGKILL'));
    await expectRefusal(kafka, {}, { deephaven: other.config }, /GROUP_SPLIT/);
  });

  test('when it keeps the group and names another table', async () => {
    const kafka = await pipelineOn('kafka', { partitions: 2 });
    await expectRefusal(kafka, { table: { kind: 'append', name: `${kafka.name}_copy` } }, {}, /GROUP_SPLIT/);
  });
});

test('a replay adds nothing that a restore on another replica has judged again', async () => {
  const kafka = await pipelineOn('kafka');
  await kafka.publish([...numbered(0, 3), { number: 3 }, { n: 4 }]);
  const holder = await kafka.start();
  await kafka.holds([0, 1, 2, 4]);
  await holder.stop();

  const mended = { columns: { n: { type: 'int', from: ['value.n', 'value.number'] } } };
  const reset = await runCommand(['reset', writeConfig(kafka.config(mended)), kafka.name], {
    input: 'yes\n',
  });
  expect(reset.code, reset.stderr).toBe(0);
  await kafka.start(mended);
  await kafka.holds(range(0, 5));
  const file = writeConfig(kafka.config(mended, holder.state));
  const replay = await runCommand(['dead-letters', 'replay', file]);
  expect(replay.code, replay.stderr).toBe(0);
  expect(await kafka.column()).toEqual(range(0, 5));
  expect((await runCommand(['dead-letters', 'list', file, '--json'])).stdout).toBe('');
});

describe('the higher version wins', () => {
  const table = { kind: 'keyed', keys: ['id'], version: 'n' };
  const pipeline = { table, columns: { id: 'int', n: 'int' } };
  const versionsOf = async (kafka) =>
    Object.fromEntries((await kafka.reader.rows(kafka.name)).map(({ id, n }) => [id, n]));

  test('when two replicas could each read one partition of a key', async () => {
    const kafka = await pipelineOn('kafka', { partitions: 2 });
    const replicas = await Promise.all([kafka.start(pipeline), kafka.start(pipeline)]);
    await eventually(async () => {
      const { groups } = await withAdmin(kafka.server, (admin) => admin.describeGroups([kafka.name]));
      return groups[0].state === 'Stable' && groups[0].members.length === 2;
    });
    const send = (partition, ...values) =>
      produce(
        kafka.server,
        kafka.name,
        values.map((value) => ({ partition, value })),
      );
    await Promise.all([send(0, { id: 2, n: 0 }), send(1, { id: 3, n: 0 })]);
    await eventually(async () => expect(await versionsOf(kafka)).toEqual({ 2: 0, 3: 0 }));
    await send(0, { id: 1, n: 10 });
    await eventually(async () => expect(await versionsOf(kafka)).toMatchObject({ 1: 10 }));
    await send(1, { id: 1, n: 3 }, { id: 3, n: 1 });
    await eventually(async () => expect(await versionsOf(kafka)).toMatchObject({ 3: 1 }));
    expect(await versionsOf(kafka)).toMatchObject({ 1: 10 });
    expect(replicas.map(({ running }) => running)).toEqual([true, true]);
  });

  test("when a replay's write is slow", async () => {
    const [lower, higher] = [1_234_567, 7_654_321];
    const kafka = await pipelineOn('kafka');
    await kafka.publish([
      { id: 1, n: 1 },
      { id: 1, number: lower },
      { id: 2, n: 0 },
    ]);
    const bridge = await kafka.start(pipeline);
    await eventually(async () => expect(await versionsOf(kafka)).toEqual({ 1: 1, 2: 0 }));

    const proxy = await startProxy(kafka.deephaven.port);
    onTestFinished(() => proxy.close());
    const held = proxy.holdRequestsFrom((chunk) => chunk.includes(Buffer.from(Int32Array.of(lower).buffer)));
    const deephaven = { ...kafka.deephaven.config, url: `grpc://${proxy.address}` };
    const mended = { table, columns: { id: 'int', n: { type: 'int', from: 'value.number' } } };
    const replay = runCommand([
      'dead-letters',
      'replay',
      writeConfig(kafka.config(mended, { ...bridge.state, deephaven })),
    ]);
    await held;
    await kafka.publish([{ id: 1, n: higher }]);
    // The running bridge gets time to overtake the replay, though it may also wait for it.
    await eventually(async () => (await versionsOf(kafka))[1] === higher, { timeout: 3000 }).catch(() => {});
    proxy.release();
    expect((await replay).code).toBe(0);
    await kafka.publish([{ id: 2, n: 1 }]);
    await eventually(async () => expect(await versionsOf(kafka)).toMatchObject({ 2: 1 }));
    expect(await versionsOf(kafka)).toMatchObject({ 1: higher });
  });
});
