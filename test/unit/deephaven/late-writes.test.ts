import { expect, test } from 'vitest';
import { sleep } from '../../../src/core/clock.ts';
import { SimulatedDeephaven } from '../../simulation/deephaven.ts';
import { virtualClock } from './virtual-clock.ts';

const columns = [{ name: 'Id', type: { name: 'int' } }] as const;

test.each([
  ['its own client reconnects', true, 0],
  ['another client unbinds its variable', false, 0],
  ['another client unbinds its variable', true, 1],
])(
  'a simulated write that waits for a thread while %s (resolved on arrival: %s) adds %i rows',
  async (event, resolvesOnArrival, rows) => {
    const clock = virtualClock();
    const server = new SimulatedDeephaven(clock, { resolvesOnArrival });
    const [writer, other] = [server.client(), server.client()];
    await Promise.all([writer.connect(), other.connect()]);
    await writer.createTable({ name: 'orders', kind: 'append', keys: [], columns });
    await writer.bind('alias', 'orders');
    server.slowness = 1;
    const writing = writer.addObjects('alias', columns, [{ Id: 1 }]).catch(() => {});
    await sleep(clock, 1);
    server.slowness = 0;
    await (event.includes('reconnects') ? writer.connect() : other.unbind(['alias']));
    await Promise.all([writing, sleep(clock, 5000)]);
    expect(server.rows('orders')).toHaveLength(rows);
  },
);
