// Two journals that each hold rows of one keyed table. `run` also holds the table to the ledger.
import { expect, test } from 'vitest';
import { atCall, run, scenario } from '../../simulation/scenario.ts';

test('a writer keeps a reported conflict, though the server restarts just after its takeover', () =>
  scenario({ broker: 'rabbitmq', kind: 'keyed', replicas: 2 }, async (world) => {
    const [first, second] = world.replicas;
    world.publish(1, { kind: 'row', key: 1 });
    await run(world, [first]);
    await world.stop(first);
    world.restartServer();
    world.publish(1, { kind: 'row', key: 2 });
    world.start(second);
    await world.scheduler.sleep(1500);
    world.start(first);
    await world.scheduler.sleep(500);
    for (const connection of world.queues[0].consumers) connection.cut();
    world.publish(1, { kind: 'row', key: 3 });
    await atCall(world, 'add rows', () => undefined);
    world.restartServer();
    expect(await run(world, [])).toContainEqual(
      expect.stringMatching(/^incomplete: another replica has filled/),
    );
  }));
