import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { builtIns } from '../../../src/app.ts';
import { parseConfig } from '../../../src/config/load.ts';
import { planPipelines } from '../../../src/config/planner.ts';
import { OMITTED_PAYLOAD_HEADER } from '../../../src/core/message.ts';
import { MessageDecoder } from '../../../src/mapping/message-decoder.ts';
import { tableHeader } from '../../../src/mapping/spec.ts';
import { guaranteeOf } from '../../../src/pipeline/guarantee.ts';
import { Batch } from '../../../src/table/batch.ts';
import { recordingLog } from '../../support/log.ts';
import { messageOf, run } from '../mapping/support.ts';

async function planOf({
  topics = ['z/{device}'],
  qos = 1,
  update = 'replace',
  key = 'topic.device',
  ...rest
}) {
  const pipeline = {
    source: { type: 'mqtt', url: 'mqtt://localhost', client_id: 'c', topics, qos },
    table: { kind: 'keyed', keys: ['Id'], update },
    columns: { Id: { type: 'string', from: key }, v: 'int' },
    ...rest,
  };
  const context = { catalog: builtIns, environment: {}, secrets: new Set() };
  const config = await parseConfig('test', stringify({ pipelines: { p: pipeline } }), context);
  return planPipelines(config, recordingLog())[0];
}

describe('an empty payload', () => {
  async function deletes(topic, settings) {
    const { source, mapping } = await planOf(settings);
    const outcome = run({}, [{ topic, captures: source.capturesOf(topic), value: null }], mapping);
    expect([outcome.rows, outcome.refused]).toEqual([[], []]);
    return outcome.deletes.length > 0;
  }

  test.each([
    ['z/a/action', { topics: ['z/{device}/#'], update: 'merge' }],
    ['z/a/action', { topics: ['z/{device}/#'] }],
    ['z/a/action', { topics: ['z/{device}/{what}'] }],
    ['z/a/action', { topics: ['z/{device}/{what}'], where: { 'topic.what': ['action', 'state'] } }],
    ['z/a/action', { topics: ['z/{device}', 'z/{device}/action'] }],
    ['temp/a', { topics: ['+/{device}'], update: 'merge' }],
    ['tele/a', { topics: ['tele/{device}', 'stat/{device}'], update: 'merge' }],
    ['z/a/action', { topics: ['z/{device}/{what}'], delete_when: { 'topic.what': 'gone' } }],
    ['z/a', { tombstones: 'skip' }],
  ])('on %s leaves the row under %j', async (topic, settings) => {
    expect(await deletes(topic, settings)).toBe(false);
  });

  test.each([
    ['z/a', {}],
    ['z/a', { update: 'merge' }],
    ['z/a/b/state', { topics: ['z/{device+}/state'] }],
    ['plant/north/a/status', { topics: ['plant/{site}/{device}/status'] }],
    ['north/a', { topics: ['north/{device}', 'south/{device}'] }],
    ['z/a/b', { topics: ['z/#'], key: 'topic', update: 'merge' }],
    ['z/a/state', { topics: ['z/{device}/{what}'], where: { 'topic.what': 'state' } }],
    ['z/a/gone', { topics: ['z/{device}/{what}'], delete_when: { 'topic.what': 'gone' } }],
    ['z/a/action', { topics: ['z/{device}/#'], tombstones: 'delete' }],
  ])('on %s deletes the row under %j', async (topic, settings) => {
    expect(await deletes(topic, settings)).toBe(true);
  });

  test('cannot be made to delete from an append table', async () => {
    await expect(planOf({ table: { kind: 'append' }, tombstones: 'delete' })).rejects.toThrow(
      /only for keyed/,
    );
  });
});

test.each([
  [{}, /^at least once.*; at most once for messages published at QoS 0; rows/],
  [{ table: { kind: 'append' } }, /^at least once.*; at most once for messages published at QoS 0; rows/],
  [{ qos: 0 }, /^at most once, because with qos: 0[^;]*; rows/],
])('the guarantee under %j is true of QoS 0', async (settings, text) => {
  const plan = await planOf(settings);
  expect(guaranteeOf(plan, plan.mapping)).toMatch(text);
});

test('a rejected message, and one whose payload was left out, is a dead letter in any format', async () => {
  const { mapping } = await planOf({
    value: { format: 'text' },
    columns: { Id: { type: 'string', from: 'value' } },
  });
  const omitted = { value: '', headers: { [OMITTED_PAYLOAD_HEADER]: 'too large' } };
  expect(run({}, [omitted, { value: '' }], mapping)).toMatchObject({
    refused: ['too large'],
    rows: [{ Id: '' }],
  });
  const decoder = new MessageDecoder([mapping]);
  decoder.readChunk([Object.assign(messageOf('a'), { rejection: 'unexpected' })], 0, 1);
  decoder.mappers[0].write(new Batch(tableHeader(mapping)));
  expect(decoder.mappers[0].refusals[0].reason).toBe('unexpected');
});
