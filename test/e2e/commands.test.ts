import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import avro from 'avsc';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { freePort } from '../services/ports.ts';
import { sharedRegistry } from '../services/shared.ts';
import { runCommand, startBridge, writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { committedOffsets, produce } from '../support/kafka.ts';
import { publishMqtt } from '../support/mqtt.ts';
import { numbered, pipelineOn } from '../support/pipelines.ts';
import { readyCount } from '../support/rabbitmq.ts';

/** Runs what `init` prints, unedited. */
async function initAndRun({ deephaven, name }, ...args) {
  const { code, stdout, stderr } = await runCommand(['init', ...args]);
  expect(code, stderr).toBe(0);
  const bridge = startBridge(writeConfig(stdout), {
    env: { DEEPHAVEN_URL: deephaven.url, DEEPHAVEN_PSK: deephaven.psk },
  });
  onTestFinished(() => bridge.stop('SIGKILL'));
  return parse(stdout).pipelines[name];
}

const READING = { id: 7, 'PM2.5': 1.5, ts: 1709640000125 };
const ROW = { id: 7n, PM2_5: 1.5, ts: 1709640000125000000n };
const holdsRows = ({ reader, name }, rows) =>
  eventually(async () => expect(await reader.rows(name)).toMatchObject(rows));

describe('init, then run', () => {
  test('from Kafka, where a tombstone makes the table keyed', async () => {
    const feed = await pipelineOn('kafka');
    await produce(feed.server, feed.name, [
      { key: 'a', value: READING },
      { key: 'b', value: READING },
      { key: 'b', value: null },
    ]);
    const pipeline = await initAndRun(feed, `${feed.server.url}/${feed.name}`);
    expect(pipeline.table).toEqual({ kind: 'keyed', keys: ['key'] });
    await holdsRows(feed, [{ key: 'a', ...ROW }]);
  });

  test("from Kafka, where rows with no time get the record's, which a restore leaves as it was", async () => {
    const feed = await pipelineOn('kafka');
    const timestamp = Date.now() - 60_000;
    await produce(feed.server, feed.name, [{ value: { n: 1 }, timestamp }]);
    await initAndRun(feed, `${feed.server.url}/${feed.name}`);
    const rows = [{ n: 1n, timestamp: BigInt(timestamp) * 1_000_000n }];
    await holdsRows(feed, rows);
    await feed.reader.script(`del ${feed.name}`);
    await holdsRows(feed, rows);
  });

  test('from RabbitMQ', async () => {
    const feed = await pipelineOn('rabbitmq');
    await feed.publish([READING]);
    await initAndRun(feed, `${feed.server.url}?queue=${feed.name}`);
    await holdsRows(feed, [ROW]);
  });

  test('from MQTT, with captures', async () => {
    const feed = await pipelineOn('mqtt');
    await publishMqtt(feed.server, [{ topic: `${feed.name}/north/pump`, payload: READING, retain: true }]);
    await initAndRun(feed, `${feed.server.url}/${feed.name}/#`);
    await holdsRows(feed, [{ level2: 'north', level3: 'pump', ...ROW }]);
    const others = [`${feed.name}/north/pump/motor`, `${feed.name}/north`, feed.name];
    await publishMqtt(
      feed.server,
      others.map((topic) => ({ topic, payload: READING })),
    );
    await holdsRows(feed, [{}, { level3: 'pump/motor' }, { topic: others[1] }, { topic: others[2] }]);
  });

  test("from a registry's Avro schema", async () => {
    const [feed, registry] = await Promise.all([pipelineOn('kafka'), sharedRegistry()]);
    const at = { name: 'at', type: { type: 'long', logicalType: 'timestamp-millis' } };
    const schema = { type: 'record', name: 'Tick', fields: [{ name: 'n', type: 'int' }, at] };
    const frame = Buffer.alloc(5);
    frame.writeUInt32BE(await registry.register(`${feed.name}-value`, schema), 1);
    await feed.publish([Buffer.concat([frame, avro.Type.forSchema(schema).toBuffer({ n: 1, at: 5 })])]);
    const url = `${feed.server.url}/${feed.name}`;
    expect((await runCommand(['init', url])).stderr).toContain('pass --registry');
    await initAndRun(feed, url, '--registry', registry.url);
    await holdsRows(feed, [{ n: 1, at: 5_000_000n }]);
  });
});

describe('preview', () => {
  test('shows rows and rejections from Kafka, and commits and writes nothing', async () => {
    const feed = await pipelineOn('kafka');
    await feed.publish([{ n: 1 }, { n: '\x1b[2J' }]);
    const { code, stdout } = await runCommand(['preview', writeConfig(feed.config()), '--limit', '2']);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^#\s+n\n1\s+1\nmessage 2 is rejected: .*\\u001b\[2J/);
    expect(await committedOffsets(feed.server, feed.name, feed.name)).toEqual([-1]);
    expect(await feed.reader.tables()).not.toContain(feed.name);
  });

  test("leaves RabbitMQ's messages in their queue", async () => {
    const feed = await pipelineOn('rabbitmq');
    await feed.publish(numbered(0, 2));
    const { code, stdout } = await runCommand([
      'preview',
      writeConfig(feed.config()),
      '--json',
      '--limit',
      '2',
    ]);
    expect(code).toBe(0);
    expect(
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).row),
    ).toEqual(numbered(0, 2));
    await eventually(async () => expect(await readyCount(feed.server, feed.name)).toBe(2));
  });
});

describe('validate --connect', () => {
  test('prints the backlog and the guarantee, and creates nothing', async () => {
    const feed = await pipelineOn('kafka');
    await feed.publish(numbered(0, 3));
    const { code, stdout } = await runCommand(['validate', '--connect', writeConfig(feed.config())]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/backlog: 3 messages.*will be created.*guarantee: exactly once/s);
    expect(await feed.reader.tables()).not.toContain(feed.name);
  });

  test('names each common mistake, and shows no secret', async () => {
    const feed = await pipelineOn('kafka');
    const { config } = feed.deephaven;
    await feed.reader.script(
      `from deephaven import input_table, dtypes\n${feed.name} = input_table({"n": dtypes.string})`,
    );
    const mistakes = [
      [feed.config({}, { deephaven: { ...config, auth: { psk: 'the-wrong-key' } } }), /psk|key/],
      [
        feed.config({}, { deephaven: { ...config, url: `grpc://127.0.0.1:${await freePort()}` } }),
        /nothing listens there/,
      ],
      [feed.config({}, { deephaven: { ...config, url: config.url.replace('grpc', 'grpcs') } }), /grpc:\/\//],
      [
        feed.config({ source: { topics: [`${feed.name}x`] } }),
        new RegExp(`did you mean .?${feed.name}`, 'i'),
      ],
      [feed.config(), /column n is java.lang.String, but the config has int/],
    ];
    for (const [mistaken, cause] of mistakes) {
      const { code, stdout, stderr } = await runCommand(['validate', '--connect', writeConfig(mistaken)]);
      expect(code).toBe(1);
      expect(stdout).toMatch(cause);
      expect(stdout + stderr).not.toContain('the-wrong-key');
    }
  });
});

test('run waits for a Deephaven that is away: healthy, but not ready', async () => {
  const feed = await pipelineOn('mqtt');
  const bridge = await feed.start({}, { deephaven: { url: `grpc://127.0.0.1:${await freePort()}` } });
  await bridge.waitForLog(/nothing listens there/);
  expect([(await bridge.get('/healthz')).status, (await bridge.get('/readyz')).status]).toEqual([200, 503]);
  expect(await bridge.stop()).toBe(0);
});

describe('with a file of samples', () => {
  async function previewOf(samples: string) {
    const input = join(dirname(writeConfig('')), 'samples.json');
    writeFileSync(input, samples);
    const { stdout: config } = await runCommand(['init', input]);
    const { code, stdout, stderr } = await runCommand([
      'preview',
      writeConfig(config),
      '--input',
      input,
      '--json',
    ]);
    expect(code, config + stderr).toBe(0);
    return stdout
      .trim()
      .split('\n')
      .map((line) => /"row":(.*)\}$/.exec(line)[1]);
  }

  test.each([
    [
      'lines with a mark and CRLF',
      '\ufeff{"a":9007199254740993}\r\n\r\n{"a":2}\r\n',
      ['{"a":9007199254740993}', '{"a":2}'],
    ],
    ['a pretty array', '[\n {"a": {"b": [1, 2]}},\n {"a": {"b": []}}\n]', ['{"a_b":[1,2]}', '{"a_b":[]}']],
    ['bare values', '21.5\n3\n', ['{"value":21.5}', '{"value":3}']],
    [
      'awkward names',
      `{"class":true,"\${HOME}":"x","1":"2024-03-05T12:00:00"}`,
      ['{"class_":true,"$_HOME":"x","_1":"2024-03-05T12:00:00"}'],
    ],
    [
      'a Connect wrapper',
      '{"schema":{"type":"struct","fields":[{"field":"day","type":"int32","name":"io.debezium.time.Date"}]},"payload":{"day":19787}}',
      ['{"day":"2024-03-05"}'],
    ],
  ])('init and preview read %s', async (_, samples, rows) => {
    expect(await previewOf(samples)).toEqual(rows);
  });

  test('preview takes captures from --topic', async () => {
    const source = { type: 'mqtt', url: 'mqtt://127.0.0.1', client_id: 'c', topics: ['plant/{site}'] };
    const columns = { site: { type: 'string', from: 'topic.site' }, n: 'int' };
    const file = writeConfig(
      { deephaven: {}, pipelines: { p: { source, table: { kind: 'append' }, columns } } },
      { 'in.json': '{"n":1}' },
    );
    const args = ['preview', file, '--input', join(dirname(file), 'in.json'), '--json'];
    expect((await runCommand(args)).stderr).toContain('--topic');
    expect(JSON.parse((await runCommand([...args, '--topic', 'plant/north'])).stdout).row).toEqual({
      site: 'north',
      n: 1,
    });
  });
});
