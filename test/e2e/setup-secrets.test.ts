// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the config's own variables
import { expect, onTestFinished, test } from 'vitest';
import { sharedDeephaven, sharedRabbitMq } from '../services/shared.ts';
import { startBridge } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { uniqueName } from '../support/names.ts';
import { readerOf } from '../support/reader.ts';

// Only these values have the letters q, x and z side by side.
const env = {
  PLAIN: 'qzx7-zqq/xzq!',
  SPACED: 'qzq   xzx\n\tzq',
  LONG: 'zqxq0123'.repeat(400),
  NAME: 'qzxz-xq',
};
const SCRIPTS = [
  'raise Exception("login ${PLAIN} refused")',
  'raise Exception("""${SPACED}""")',
  'raise Exception(repr("""${SPACED}"""))',
  'raise Exception("${LONG}")',
  'int("${LONG}")',
  '${NAME}',
  'x = = "${PLAIN}"',
];

test('a failing setup shows no part of a variable in the log or in bridge_status', async () => {
  const [deephaven, rabbit] = await Promise.all([sharedDeephaven(), sharedRabbitMq()]);
  const pipelineWith = (setup) => {
    const name = uniqueName('p');
    const source = { type: 'rabbitmq', url: rabbit.url, queue: name, declare: { type: 'classic' } };
    return [name, { source, table: { kind: 'append', setup }, columns: { n: 'int' } }];
  };
  const failing = Object.fromEntries(SCRIPTS.map(pipelineWith));
  const pipelines = { ...failing, ...Object.fromEntries([pipelineWith('pass')]) };
  const bridge = startBridge({ deephaven: deephaven.config, pipelines }, { env });
  onTestFinished(() => bridge.stop('SIGKILL'));

  const reader = await readerOf(deephaven);
  const reasons = await eventually(async () => {
    const { Pipeline, State, Reason } = await reader.columns('bridge_status');
    const rows = Object.keys(failing).map((name) => Pipeline.indexOf(name));
    expect(rows.map((row) => State[row])).toEqual(SCRIPTS.map(() => 'failed'));
    return rows.map((row) => Reason[row]);
  });
  await bridge.stop();
  const logged = bridge.logs.filter(({ message }) => message.includes('table.setup'));
  expect(logged.length).toBeGreaterThanOrEqual(SCRIPTS.length);
  for (const text of [...reasons, ...logged.map(({ message }) => message)])
    expect(text).not.toMatch(/[qxz]{2}/);
  expect(reasons[0]).toMatch(/login \*\*\* refused/);
  expect(reasons[5]).toMatch(/NameError.*is not defined/);
});
