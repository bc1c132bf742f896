// The fixtures are what 0.1.0 left on the server, in the broker and in state_dir when it was killed.
// Each pipeline had written the rows 0 to 2 and one dead letter. Those from Kafka had started at offset 2.
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { Checkpoints } from '../../src/coordination/checkpoints.ts';
import { CHECKPOINTS } from '../../src/coordination/records.ts';
import { openServerEpoch } from '../../src/coordination/server-epoch.ts';
import { systemClock } from '../../src/core/clock.ts';
import { Fenced } from '../../src/deephaven/errors.ts';
import { connected } from '../integration/deephaven/fixture.ts';
import { scratchFolder } from '../services/process.ts';
import { runCommand } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { kafkaClient, withAdmin } from '../support/kafka.ts';
import { numbered, pipelineOn, range } from '../support/pipelines.ts';

const FIXTURES = fileURLToPath(new URL('../fixtures/v1/pipelines', import.meta.url));
const column = (name, type) => ({ name, type: { name: type } });
const POSITION = [
  column('KafkaTopic', 'string'),
  column('KafkaPartition', 'int'),
  column('KafkaOffset', 'long'),
];

/** Has a pipeline of another group read the topic, since the admin client does not tell its id. */
async function topicIdOf(feed) {
  const groupId = `${feed.name}_probe`;
  const probe = await feed.start({ source: { group: groupId }, table: { kind: 'blink', name: groupId } });
  await probe.reaches('live');
  await probe.stop();
  const [{ partitions }] = await withAdmin(feed.server, (admin) =>
    admin.fetchOffsets({ groupId, topics: [feed.name] }),
  );
  return JSON.parse(partitions[0].metadata).identity;
}

async function commitTo(feed, commit) {
  const consumer = kafkaClient(feed.server).consumer({ groupId: feed.name, maxWaitTimeInMs: 50 });
  await consumer.connect();
  await consumer.subscribe({ topics: [feed.name] });
  await consumer.run({ autoCommit: false, eachMessage: async () => {} });
  await consumer.commitOffsets([{ topic: feed.name, ...commit }]);
  await consumer.disconnect();
}

/** Puts a fixture back in all three places, under this feed's names. */
async function reinstate(feed, fixture: string, header, rows) {
  const identity = feed.source.type === 'kafka' ? await topicIdOf(feed) : '';
  const renamed = (file) =>
    readFileSync(file, 'utf8')
      .replaceAll('NAME', feed.name)
      .replace(/127.0.0.1:\d+/, `127.0.0.1:${feed.server.port}`)
      .replace(/(?<=identity\\":\\")[\w-]+/g, identity);
  const { checkpoints, commit } = JSON.parse(renamed(join(FIXTURES, `${fixture}.json`)));
  if (commit) await commitTo(feed, commit);

  const client = await connected(feed.deephaven.config);
  await openServerEpoch(new Checkpoints(client, CHECKPOINTS.name), systemClock);
  await client.createTable(header);
  await client.addObjects(feed.name, header.columns, rows);
  const own = checkpoints.filter(({ TableName }) => TableName !== '#');
  const variables = new Set(JSON.stringify(own).match(/_bridge_(anchor|alias)_\w+/g));
  for (const variable of variables) await client.bind(variable, feed.name);
  await client.addObjects(CHECKPOINTS.name, CHECKPOINTS.columns, own);

  const stateDir = scratchFolder('state');
  cpSync(join(FIXTURES, fixture), join(stateDir, feed.name), { recursive: true });
  const session = join(stateDir, feed.name, 'source', 'mqtt-session.json');
  if (existsSync(session)) writeFileSync(session, renamed(session));
  return { client, stateDir, aliases: [...variables].filter((variable) => variable.includes('_alias_')) };
}

test.each([
  ['kafka', 'append'],
  ['kafka', 'keyed'],
  ['mqtt', 'append'],
  ['mqtt', 'keyed'],
] as const)('from %s, the %s table of version 0.1.0 goes on and is restored', async (broker, kind) => {
  const feed = await pipelineOn(broker);
  const hasOffsets = broker === 'kafka' && kind === 'append';
  const keys = kind === 'keyed' ? ['n'] : [];
  const header = {
    name: feed.name,
    kind,
    keys,
    columns: [column('n', 'int'), ...(hasOffsets ? POSITION : [])],
  };
  const rowAt = (n, KafkaOffset) => ({ n, KafkaTopic: feed.name, KafkaPartition: 0, KafkaOffset });
  // The append table also has a row that was written after the last commit.
  const rows = [rowAt(0, 2), rowAt(1, 3), rowAt(2, 4), ...(hasOffsets ? [rowAt(3, 6)] : [])];
  if (broker === 'kafka') await feed.publish([...numbered(-2, 3), { n: 'bad' }]);
  await feed.publish(numbered(3, 5));
  const { client, stateDir, aliases } = await reinstate(feed, `${broker}-${kind}`, header, rows);

  const source = broker === 'kafka' ? { start: 'latest' } : {};
  const bridge = await feed.start(
    { source, table: { kind, ...(kind === 'keyed' && { keys }) } },
    { state_dir: stateDir },
  );
  await bridge.reaches('live');
  await feed.holds(range(0, 5));
  await eventually(async () =>
    expect(await bridge.metrics()).toMatch(new RegExp(`messages_total\\{.*\\} ${hasOffsets ? 1 : 2}\n`)),
  );
  expect(await bridge.metrics()).toMatch(/restores_total\{.*\} 0\n/);
  for (const alias of aliases)
    await expect(client.addObjects(alias, header.columns, rows)).rejects.toThrow(Fenced);
  const { stdout } = await runCommand(['dead-letters', 'list', bridge.file, '--json']);
  expect(JSON.parse(stdout).value).toBe('{"n":"bad"}');

  await feed.reader.script(`del ${feed.name}`);
  await feed.holds(range(0, 5));
  await bridge.reaches('live');
});
