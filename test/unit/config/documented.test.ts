/** Every config that the project shows must be valid, to the loader and to editors. */
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Ajv } from 'ajv';
import { afterAll, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { builtIns } from '../../../src/app.ts';
import { configJsonSchema } from '../../../src/config/json-schema.ts';
import { parseConfig } from '../../../src/config/load.ts';
import { planPipelines } from '../../../src/config/planner.ts';
import { recordingLog } from '../../support/log.ts';

const pathOf = (file) => fileURLToPath(new URL(`../../../${file}`, import.meta.url));
const read = (file) => readFileSync(pathOf(file), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(pathOf(folder)).flatMap((name) => (name.endsWith(ending) ? [`${folder}/${name}`] : []));

const published = JSON.parse(read('schemas/connector.schema.json'));
const editor = new Ajv({ strict: false }).compile(published);

/** A page may show only the keys of one pipeline, which are then put into a whole config. */
function completed(text) {
  const shown = parse(text);
  if (shown.pipelines) return text;
  const source = { type: 'mqtt', url: 'mqtt://localhost', client_id: 'c', topics: ['{device}/{what}'] };
  const table = shown.delete_when ? { kind: 'keyed', keys: ['n'] } : { kind: 'append' };
  const rest = { source, table, columns: { n: 'int' } };
  const isTopLevel = Object.keys(shown).every((key) => key in published.properties);
  return stringify(
    isTopLevel ? { ...shown, pipelines: { p: rest } } : { pipelines: { p: { ...rest, ...shown } } },
  );
}

/** A block that sets `value` on every line shows several ways to do it. */
const alternativesIn = (text) => (/^(value: .*\n)+$/.test(text) ? text.trim().split('\n') : [text]);

/** The schema files that pages name. */
const schemaFolder = mkdtempSync(join(tmpdir(), 'documented-'));
afterAll(() => rmSync(schemaFolder, { recursive: true }));
writeFileSync(
  join(schemaFolder, 'order.avsc'),
  '{"type":"record","name":"Order","fields":[{"name":"n","type":"int"}]}',
);
writeFileSync(
  join(schemaFolder, 'shop.proto'),
  'syntax = "proto3"; package shop; message Order { int32 n = 1; }',
);

const configs = [
  ...[
    'connector.example.yaml',
    'demo/connector.yaml',
    'docker/connector.yaml',
    ...filesIn('docs/examples', '.yaml'),
  ].map((file) => [file, read(file)]),
  [
    'docker/kubernetes.yaml',
    parseAllDocuments(read('docker/kubernetes.yaml'))[0].toJS().data['connector.yaml'],
  ],
  ...['README.md', ...filesIn('docs', '.md')].flatMap((file) =>
    [...read(file).matchAll(/^```yaml\n(.*?)^```/gms)]
      .flatMap(([, text]) => alternativesIn(text))
      .map((text) => [file, completed(text)]),
  ),
];

test.each(configs)('%s', async (file, text) => {
  const variables = [...text.matchAll(/\$\{(\w+)(:\?.*)?\}/g)].map(([, name]) => [name, '1']);
  const options = {
    catalog: builtIns,
    environment: { ...Object.fromEntries(variables), DEEPHAVEN_URL: 'grpc://localhost' },
    secrets: new Set(),
  };
  const place = file.endsWith('.md') ? join(schemaFolder, 'connector.yaml') : pathOf(file);
  expect(planPipelines(await parseConfig(place, text, options), recordingLog())).not.toHaveLength(0);
  editor(parse(text));
  expect(editor.errors).toBeNull();
});

test('the published schema is the current one; `npm run schema` writes it', () => {
  expect(published).toEqual(JSON.parse(JSON.stringify(configJsonSchema(builtIns))));
});

test('editors flag a misspelt option of a source', () => {
  expect(editor(parse(read('connector.example.yaml').replace('topics:', 'topcis:')))).toBe(false);
});
