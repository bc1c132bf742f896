// What can happen between two steps of a lease's holder. `run` also holds the table to the ledger.
import { expect, test } from 'vitest';
import { atCall, rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { TABLE } from '../../simulation/setup.ts';

/** How often each call comes while the checkpoints and the table are created. */
const CALLS = { createTable: 2, publishTicket: 7, bind: 6 };
const STEPS = Object.entries(CALLS).flatMap(([call, most]) =>
  Array.from({ length: most }, (_, index) => [call, index + 1]),
);

test.each(STEPS)(
  "a holder that wakes at %s %i, after its rival's tickets were freed, replaces nothing",
  (call: string, count: number) =>
    scenario({ replicas: 2 }, async (world) => {
      const [first, second] = world.replicas;
      const epochs = () =>
        world.server
          .rows('_bridge_checkpoints')
          .filter(({ Stream }) => ['#server', '#incarnation'].includes(Stream));
      world.publish(5);
      world.start(first);
      for (let seen = 1; seen < count; seen++) await atCall(world, call, () => undefined);
      const paused = await atCall(world, call, (process) => void world.pause(process));
      world.start(second);
      await world.scheduler.sleep(20_000);
      await world.stop(second);
      const before = epochs();
      world.server.collectGarbage();
      world.resume(paused);
      expect(await run(world, [])).toEqual(['live']);
      expect(before).toHaveLength(2);
      expect(epochs()).toEqual(before);
    }),
);

test.each(['isSameTable', 'bind'])('a table that a script empties at %s is not taken for a wrapper', (call) =>
  scenario({ broker: 'rabbitmq' }, async (world) => {
    world.publish(5);
    await run(world);
    await world.stop(world.replicas[0]);
    world.server.setValidator(TABLE, () => undefined);
    world.start(world.replicas[0]);
    await atCall(world, 'isSameTable', () => undefined);
    if (call === 'bind') await atCall(world, 'isSameTable', () => undefined);
    await atCall(world, call, () => void world.replaceTable('redefines'));
    expect(await run(world)).toEqual(['live']);
    expect(rowsOf(world)).toHaveLength(5);
  }),
);
