import { expect, test } from 'vitest';
import { runCarelessly } from '../chaos/careless.ts';
import { runChaos, violations } from '../chaos/chaos.ts';
import { sharedDeephaven } from '../services/shared.ts';

const FAULTS = [
  'kill Deephaven',
  'kill the bridge before an answer',
  'cut before an answer',
  'stop the replica',
];

test.each(['kafka', 'rabbitmq', 'mqtt'])(
  '%s loses and invents nothing through seeded faults',
  async (broker) => {
    const options = { broker, seed: 7, messages: 8000, rounds: 1, gapMs: 1500, pauseMs: 0, only: FAULTS };
    const result = await runChaos(await sharedDeephaven(), options);
    expect(violations(broker, result), result.log).toEqual([]);
    expect(result.verdicts.append.rows).toBeGreaterThan(7000);
  },
);

test('the ledger notices a source that acknowledges early', async () => {
  expect((await runCarelessly(await sharedDeephaven(), 7)).lost).toBeGreaterThan(0);
});
