import { expect, test } from 'vitest';
import { takeOver, withExclusiveAccess } from '../../../src/coordination/fencing.ts';
import { openTable } from '../../../src/coordination/open-table.ts';
import { sleep } from '../../../src/core/clock.ts';
import { Fenced } from '../../../src/deephaven/errors.ts';
import { SimulatedDeephaven } from '../../simulation/deephaven.ts';
import { virtualClock } from '../deephaven/virtual-clock.ts';

const { signal } = new AbortController();
const header = {
  name: 'orders',
  kind: 'append',
  keys: [],
  columns: [{ name: 'Id', type: { name: 'int' } }],
} as const;

function deployment() {
  const virtual = virtualClock();
  const clock = { ...virtual, now: () => Math.round(virtual.now()) };
  const server = new SimulatedDeephaven(clock);
  async function open() {
    const client = server.client();
    await client.connect();
    return openTable(
      client,
      clock,
      { name: header.name, header: () => header, create: true, onWait() {} },
      signal,
    );
  }
  return { clock, server, open };
}

const take = (table, scope, more = {}) =>
  takeOver(table, { scope, confirm: async () => {}, onWait() {}, ...more }, signal);
const write = ({ client }, { variable }) => client.addObjects(variable, header.columns, [{ Id: 1 }]);

/** Lets `meanwhile` run after the writer has recorded its next alias, and before it binds that. */
function beforeBinding({ client }, meanwhile) {
  const bind = client.bind.bind(client);
  let done: Promise<unknown>;
  client.bind = async (variable, source) => {
    done ??= meanwhile();
    await done;
    return bind(variable, source);
  };
}

test.each([
  ['exclusive work', (table) => withExclusiveAccess(table, async () => {}, signal)],
  ["another group's claim", (table) => take(table, ['a'], { group: 'other', isClaiming: () => true })],
])('a writer that binds its alias only after %s can still be fenced', async (_, meanwhile) => {
  const { open } = deployment();
  const [slow, other, successor] = [await open(), await open(), await open()];
  beforeBinding(slow, () => meanwhile(other));
  const access = await take(slow, ['a'], { group: 'own' });
  await write(slow, access);
  await take(successor, ['a'], { group: 'own' });
  await expect(write(slow, access)).rejects.toThrow(Fenced);
});

test('an alias stays on record until the barrier after its fence has ended', async () => {
  const { clock, server, open } = deployment();
  const [former, successor] = [await open(), await open()];
  const { variable } = await take(former, ['a']);
  successor.checkpoints.barrier = () => Promise.reject(new Error('killed'));
  await expect(take(successor, ['a'])).rejects.toThrow('killed');
  await sleep(clock, 100);
  expect(server.variableNames()).not.toContain(variable);
  expect((await former.readCheckpoints()).of('alias')).toContainEqual(expect.objectContaining({ variable }));
});
