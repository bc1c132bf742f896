/** Every config that the project shows must be valid, to the loader and to editors. */
import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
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
  const source = { type: 'mqtt', url: 'mqtt://localhost', client_id: 'c', topics: ['t'] };
  const rest = { source, table: { kind: 'append' }, columns: { n: 'int' } };
  const isTopLevel = Object.keys(shown).every((key) => key in published.properties);
  return stringify(
    isTopLevel ? { ...shown, pipelines: { p: rest } } : { pipelines: { p: { ...rest, ...shown } } },
  );
}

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
    [...read(file).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => [file, completed(text)]),
  ),
];

test.each(configs)('%s', async (file, text) => {
  const variables = [...text.matchAll(/\$\{(\w+)(:\?.*)?\}/g)].map(([, name]) => [name, '1']);
  const options = { catalog: builtIns, environment: Object.fromEntries(variables), secrets: new Set() };
  expect(planPipelines(await parseConfig(pathOf(file), text, options), recordingLog())).not.toHaveLength(0);
  editor(parse(text));
  expect(editor.errors).toBeNull();
});

test('the published schema is the current one; `npm run schema` writes it', () => {
  expect(published).toEqual(JSON.parse(JSON.stringify(configJsonSchema(builtIns))));
});

test('editors flag a misspelt option of a source', () => {
  expect(editor(parse(read('connector.example.yaml').replace('topics:', 'topcis:')))).toBe(false);
});
