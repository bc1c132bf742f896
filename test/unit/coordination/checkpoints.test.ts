import { expect, test, vi } from 'vitest';
import { Checkpoints } from '../../../src/coordination/checkpoints.ts';
import { openServerEpoch } from '../../../src/coordination/server-epoch.ts';
import { SimulatedDeephaven } from '../../simulation/deephaven.ts';
import { virtualClock } from '../deephaven/virtual-clock.ts';

test("among many other tables' checkpoints, a table goes on to fetch only its own", async () => {
  const clock = virtualClock();
  const client = new SimulatedDeephaven(clock).client();
  await client.connect();
  const own = new Checkpoints(client, 'orders');
  await openServerEpoch(own, clock);
  const journals = Array.from(
    { length: 400 },
    (_, id) => ({ kind: 'awaited', epoch: 'e', id: `${id}` }) as const,
  );
  await new Checkpoints(client, 'trades').write(journals);
  await own.writeVisibly([journals[0], { kind: 'alias', epoch: 'e', variable: '_bridge_a', anchor: 'b' }]);
  const read = vi.spyOn(client, 'readObjects');
  const found = await own.read();
  expect(found.all.map(({ kind }) => kind)).toEqual(['server', 'awaited', 'alias']);
  expect(await own.read()).toEqual(found);
  expect(read.mock.settledResults.map(({ value }) => value.length)).toEqual([403, 3]);
});
