// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the config's own variables
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { builtIns } from '../../../src/app.ts';
import { parseConfig } from '../../../src/config/load.ts';
import { planPipelines } from '../../../src/config/planner.ts';
import { recordingLog } from '../../support/log.ts';

const VALID = `deephaven:
  url: grpc://localhost:10000
pipelines:
  orders:
    source: { type: kafka, brokers: localhost, group: g, topics: orders }
    table:
      kind: append
    columns:
      n: int
`;

async function load(text, { environment = {}, file = 'c.yaml', secrets = new Set() } = {}) {
  const config = await parseConfig(file, text, { catalog: builtIns, environment, secrets });
  return planPipelines(config, recordingLog());
}

const withAuth = (auth) => VALID.replace('pipelines:', () => `  auth: ${auth}\npipelines:`);

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'config-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

describe('a mistake is reported with its file, line and key', () => {
  test.each([
    [
      'kind: append',
      'kind: apend',
      'c.yaml:7: pipelines.orders.table.kind: must be one of keyed, append, blink; did you mean append?',
    ],
    [
      'columns:',
      'colums:',
      'c.yaml:8: pipelines.orders.colums: is not an option here; did you mean columns?',
    ],
    ['group: g, ', '', 'c.yaml:5: pipelines.orders.source.group: is required'],
    [
      'topics:',
      'topic:',
      'c.yaml:5: pipelines.orders.source.topic: is not an option here; did you mean topics?',
    ],
    [
      'type: kafka',
      'type: Kafka',
      /c.yaml:5: pipelines.orders.source.type: must be one of .*did you mean kafka/,
    ],
    ['n: int', 'n: integer', /c.yaml:9: pipelines.orders.columns.n.*int/],
    ['n: int', 'class: int', /c.yaml:9: pipelines.orders.columns.class: .*class_/],
    ['n: int', 'KafkaOffset: long', /c.yaml:9: .*KafkaOffset: is added by the bridge itself/],
    ['  orders:', '  my-orders:', /c.yaml:6: pipelines.my-orders.table.name: my-orders .*; use my_orders/],
    ['kind: append', 'kind: keyed', /c.yaml:6: pipelines.orders.table.keys/],
    [
      '    columns:',
      '    batch: { interval: 100 }\n    columns:',
      /c.yaml:8: .*batch.interval: must be a number with a unit/,
    ],
    ['      n: int', '\tn: int', 'c.yaml:9: YAML is indented with spaces, not tabs'],
    ['      n: int', '      n: int\n      n: long', 'c.yaml:10: this key is given twice'],
    ['group: g', 'group: ${GROUP}', 'c.yaml:5: a ${VARIABLE} inside { } or [ ] needs quotes around it'],
    [
      'group: g',
      'group: "${GROUP:?name one}"',
      'c.yaml:5: pipelines.orders.source.group: needs the environment variable GROUP: name one',
    ],
  ])('%s as %s', async (right, wrong, report) => {
    await expect(load(VALID.replace(right, wrong))).rejects.toThrow(report);
  });

  test('two pipelines that share a table or a group', async () => {
    const twin = VALID.slice(VALID.indexOf('  orders:'))
      .replace('orders:', 'twin:')
      .replace('kind:', 'name: orders\n      kind:');
    await expect(load(VALID + twin)).rejects.toThrow(
      /source: shares Kafka group.*\n.*table: shares the table orders/,
    );
  });

  test('an error does not repeat a secret', async () => {
    for (const auth of [
      '{ psk: [hunter2] }',
      '{ psk: "hunter2 }',
      '{ psk: *hunter2 }',
      '{ psk: !hunter2 }',
    ]) {
      const error = await load(withAuth(auth)).catch((thrown) => thrown);
      expect(error.message).toMatch(/^c.yaml/);
      expect(error.message).not.toContain('hunter2');
    }
  });
});

describe('values', () => {
  test.each([
    ['{ psk: 0123 }', '0123'],
    ['{ psk: 1e3 }', '1e3'],
    ['{ psk: 0x1F }', '0x1F'],
    ['{ psk: "${KEY}" }', 'a: ${b} #c'],
    ['{ psk: "${UNSET:-fallback}" }', 'fallback'],
    ['{ psk: "$${KEY}" }', '${KEY}'],
    ['{ psk: "${UNSET:-}" }', undefined],
  ])('%s stays as it was meant', async (auth, psk) => {
    const [plan] = await load(withAuth(auth), { environment: { KEY: 'a: ${b} #c' } });
    expect(plan.deephaven.auth?.psk).toBe(psk);
  });

  test('files and the state folder are found beside the config, and secrets are collected', async () => {
    const [folder, secrets] = [folderWith({ key: 'hunter2\r\n' }), new Set()];
    const [plan] = await load(withAuth('{ psk_file: key }'), { file: join(folder, 'c.yaml'), secrets });
    expect(plan.deephaven.auth.psk).toBe('hunter2');
    expect(secrets).toEqual(new Set(['hunter2']));
    expect(plan.journalDirectory).toBe(join(folder, 'state', 'orders', 'journal'));
  });

  test('anchors, CRLF and numbers from variables are read', async () => {
    const text = `x-small: &small { max_rows: "\${ROWS}" }\n${VALID}    batch: { <<: *small, interval: 1.5s }\n`;
    const [plan] = await load(text.replaceAll('\n', '\r\n'), { environment: { ROWS: '50' } });
    expect(plan.batch).toMatchObject({ maxRows: 50, intervalMs: 1500 });
  });

  test('restore defaults to all, and to none for a blink table', async () => {
    expect((await load(VALID))[0].table.restoreMs).toBe(Number.POSITIVE_INFINITY);
    expect((await load(VALID.replace('append', 'blink')))[0].table.restoreMs).toBe(0);
  });
});

describe('plug-ins', () => {
  const PLUGIN = `export default ({ settings }) => ({
    sources: [{ type: 'mine', options: settings.section({ size: settings.integer(1) }), create: () => ({}) }] })`;
  const using = (plugin, source) => {
    const text = `plugins: [p.mjs]\n${VALID.replace(/source: .*/, `source: ${source}`)}`;
    return load(text, { file: join(folderWith({ 'p.mjs': plugin }), 'c.yaml') });
  };

  test('have their options checked like any others', async () => {
    await expect(using(PLUGIN, '{ type: mine, size: 0 }')).rejects.toThrow(
      /:6: .*source.size: must be at least 1/,
    );
  });

  test('cannot replace a built-in source', async () => {
    await expect(using(PLUGIN.replace('mine', 'kafka'), '{}')).rejects.toThrow(
      /:1: plugins\[0\]: defines kafka/,
    );
  });
});

test.each([
  [withAuth('{ psk: $THE_KEY }'), 'c.yaml:3: deephaven.auth.psk: a variable needs braces: write ${THE_KEY}'],
  [VALID.replace('group: g', 'group: “g”'), 'c.yaml:5: has curly quotes'],
  [VALID.replace('table:\n      kind:', 'table:'), 'its keys are name, kind, keys'],
  [VALID.replace('n: int', 'n:\u00a0int'), 'c.yaml:9: has a no-break space'],
  [`\`\`\`yaml\n${VALID}`, 'c.yaml:1: is a Markdown fence'],
  [`${VALID}    value: avro\n`, 'must be a block, such as { format: avro }'],
])('a habit from elsewhere is named (%#)', async (text, message) => {
  await expect(load(text, { environment: { THE_KEY: 'k' } })).rejects.toThrow(message);
});

test('a carriage return alone ends a line', async () => {
  expect(await load(VALID.replaceAll('\n', '\r'))).toMatchObject([{ name: 'orders' }]);
});

test('the deephaven block may be left out', async () => {
  const [plan] = await load(VALID.slice(VALID.indexOf('pipelines:')));
  expect(plan.deephaven.url).toBe('grpc://localhost:10000');
});
