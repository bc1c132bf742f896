import { expect, test } from 'vitest';
import { withLease } from '../../../src/coordination/lease.ts';
import { sleep } from '../../../src/core/clock.ts';
import { SimulatedDeephaven } from '../../simulation/deephaven.ts';
import { virtualClock } from './virtual-clock.ts';

const MINUTE = 60_000;

function world(seed = 1) {
  const clock = virtualClock(seed);
  const server = new SimulatedDeephaven(clock);
  async function process() {
    const counts = { calls: 0 };
    const client = server.client({
      async call(_, onServer) {
        counts.calls++;
        await sleep(clock, 5 * clock.random());
        return new Promise(onServer);
      },
      notify: queueMicrotask,
    });
    await client.connect();
    const leased = (make) => withLease(client, clock, 'orders', { find: async () => undefined, make });
    return { client, counts, leased };
  }
  return { clock, server, process };
}

test('a lease of ten minutes costs a few calls a second, also for one who comes late', async () => {
  const { clock, process } = world();
  const [holder, waiter] = [await process(), await process()];
  const holding = holder.leased(async (lease) => {
    await sleep(clock, 10 * MINUTE);
    await lease.confirm();
    return clock.now();
  });
  await sleep(clock, 9 * MINUTE);
  const taken = await waiter.leased(async () => clock.now());
  expect(taken - (await holding)).toBeGreaterThan(0);
  expect(taken - (await holding)).toBeLessThan(1000);
  expect(holder.counts.calls).toBeLessThan(600 + 20);
  expect(waiter.counts.calls).toBeLessThan(60 * 8);
});

test('leases in a row never wait', async () => {
  const { clock, process } = world();
  const { leased, counts } = await process();
  for (let count = 0; count < 5; count++) await leased(async () => true);
  expect(clock.now()).toBeLessThan(200);
  expect(counts.calls).toBeLessThan(100);
});

test('a holder in a late slot keeps its lease when the server frees the earlier ones', async () => {
  const { clock, server, process } = world();
  const [earlier, holder, newcomer] = [await process(), await process(), await process()];
  for (let count = 0; count < 9; count++) await earlier.leased(async () => true);
  const { rival, ended } = await holder.leased(async (lease) => {
    await earlier.client.close();
    server.collectGarbage();
    await sleep(clock, 2000);
    const rival = newcomer.leased(async () => clock.now());
    await sleep(clock, 5000);
    await lease.confirm();
    return { rival, ended: clock.now() };
  });
  expect(await rival).toBeGreaterThan(ended);
});

test('a holder in a late slot gives way to one who came before it saw the gap', async () => {
  const { clock, server, process } = world();
  const [earlier, holder, newcomer] = [await process(), await process(), await process()];
  for (let count = 0; count < 9; count++) await earlier.leased(async () => true);
  const holding = holder.leased(async (lease) => {
    await earlier.client.close();
    server.collectGarbage();
    await newcomer.leased(() => lease.confirm().then(() => true));
    await sleep(clock, 1);
    return true;
  });
  await expect(holding).rejects.toMatchObject({ code: 'LEASE_LOST' });
});

test('a lease whose holder has lost its session expires, and the next does not wait for it again', async () => {
  const { clock, process } = world();
  const [holder, next] = [await process(), await process()];
  await holder.leased(() => holder.client.close().then(() => true));
  const first = await next.leased(async () => clock.now());
  expect(first).toBeLessThan(5000);
  expect((await next.leased(async () => clock.now())) - first).toBeLessThan(100);
});

test('racing processes all get their turn, one at a time', async () => {
  for (let seed = 1; seed <= 50; seed++) {
    const { clock, process } = world(seed);
    let holders = 0;
    const race = async ({ leased }) => {
      for (let turn = 0; turn < 3; turn++) {
        await leased(async () => {
          expect(++holders, `seed ${seed}`).toBe(1);
          await sleep(clock, 2000 * clock.random());
          return holders--;
        });
      }
    };
    await Promise.all((await Promise.all([process(), process(), process(), process()])).map(race));
  }
});
