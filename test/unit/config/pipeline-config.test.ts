// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the config's own variables
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { builtIns } from '../../../src/app.ts';
import { parseConfig } from '../../../src/config/load.ts';
import { pipelineConfig } from '../../../src/config/pipeline-config.ts';
import { planPipelines } from '../../../src/config/planner.ts';
import { recordingLog } from '../../support/log.ts';

const TEXT = `pipelines:
  a:
    source: { type: kafka, brokers: localhost, group: g, topic_pattern: 'shop.*' }
    table: { kind: append }
    columns: { n: int }
  b:
    source: { type: rabbitmq, url: "amqp://localhost/one", queue: q, heartbeat: 5s, captures: "x.{site}" }
    table: { kind: keyed, keys: site }
    columns: { site: { type: string, from: topic.site } }
  c:
    source: { type: mqtt, url: "mqtt://localhost", client_id: c, topics: "t/#", username: u, password: "\${SECRET}" }
    value: { format: ndjson }
    table: { kind: blink }
    columns: { n: long }
`;
const NAMES = ['a', 'b', 'c'];

const load = (text, environment = { SECRET: 'one' }) =>
  parseConfig('c.yaml', text, { catalog: builtIns, environment, secrets: new Set() });

async function changedBy(text, environment?) {
  const [before, after] = [await load(TEXT), await load(text, environment)];
  // Making the live objects must leave the data as it was.
  planPipelines(before, recordingLog());
  return NAMES.filter(
    (name) => !isDeepStrictEqual(pipelineConfig(before, name), pipelineConfig(after, name)),
  );
}

test.each([
  ['heartbeat: 5s', 'heartbeat: 5000ms', []],
  ['kind: append', 'kind: append, create: true', []],
  ['shop.*', 'shop.+', ['a']],
  ['n: int', 'n: short', ['a']],
  ['localhost/one', 'localhost/two', ['b']],
  ['x.{site}', 'y.{site}', ['b']],
  ['ndjson', 'json', ['c']],
  ['pipelines:', 'memory: 1GiB\npipelines:', NAMES],
])('replacing %j with %j changes the pipelines %j', async (from, to, changed) => {
  expect(await changedBy(TEXT.replace(from, to))).toEqual(changed);
});

test('a changed variable changes the pipeline that uses it', async () => {
  expect(await changedBy(TEXT, { SECRET: 'two' })).toEqual(['c']);
});

test("a pipeline's config holds no function", async () => {
  const config = await load(TEXT);
  const kinds = new Set();
  JSON.stringify(
    NAMES.map((name) => pipelineConfig(config, name)),
    (_, value) => kinds.add(typeof value) && value,
  );
  expect(kinds).not.toContain('function');
});
