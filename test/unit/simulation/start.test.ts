// A start is quick, and its short cuts hold when another process comes between any two calls.
import { expect, test } from 'vitest';
import { atCall, rowsOf, run, scenario } from '../../simulation/scenario.ts';
import { planFor } from '../../simulation/setup.ts';

const ROUND_TRIP_MS = 20;

/** The calls to Deephaven that wait for each other, until the first rows are sent. Nothing else takes long here. */
async function stepsToFirstRow(world) {
  world.publish(1, { kind: 'row' });
  const began = world.scheduler.monotonic();
  const { process } = world.start(world.replicas[0]);
  process.toServer.latency = () => ROUND_TRIP_MS / 2;
  process.toBroker.latency = () => 0.01;
  await atCall(world, 'add rows', () => undefined);
  return Math.round((world.scheduler.monotonic() - began) / ROUND_TRIP_MS);
}

async function runAnotherPipeline(world) {
  const [replica] = world.replicas;
  expect(await world.reset(replica, await planFor(world.setup, false, 'other'))).toBeUndefined();
}

async function runAndStop(world) {
  world.publish(1, { kind: 'row' });
  await run(world);
  await world.stop(world.replicas[0]);
}

const BEFORE = {
  'on a fresh server': async () => {},
  'on a server in use': runAnotherPipeline,
  'after a stop': runAndStop,
};

test.each([
  ['log', 'append', 'on a fresh server', 54],
  ['log', 'append', 'on a server in use', 36],
  ['log', 'blink', 'on a server in use', 38],
  ['log', 'append', 'after a stop', 31],
  ['mqtt', 'append', 'on a fresh server', 62],
  ['mqtt', 'append', 'on a server in use', 43],
  ['mqtt', 'keyed', 'on a server in use', 68],
  ['mqtt', 'append', 'after a stop', 33],
] as const)('a start from %s into %s %s takes at most %i steps', (broker, kind, when, most) =>
  scenario({ broker, kind }, async (world) => {
    await BEFORE[when](world);
    expect(await stepsToFirstRow(world)).toBeLessThanOrEqual(most);
  }),
);

test('of two groups that start together only one gets the table, wherever the first stands still', async () => {
  for (let calls = 1, isAtRows = false; !isAtRows; calls++) {
    const script = async (world) => {
      const [first, second] = world.replicas;
      world.publish(3, { kind: 'row' });
      const { process } = world.start(first);
      let left = calls;
      world.watchers.add((caller, name) => {
        if (caller !== process || name === 'disk' || --left !== 0) return;
        isAtRows = name === 'add rows';
        world.pause(process);
      });
      await world.scheduler.sleep(2000);
      world.start(second, { group: 'other' });
      await world.scheduler.sleep(15_000);
      world.resume(process);
      await world.scheduler.sleep(15_000);
      const states = world.replicas.map(({ bridge }) => bridge.status().state);
      expect(states.toSorted(), `at call ${calls}`).toEqual(['failed', 'live']);
      expect(rowsOf(world), `at call ${calls}`).toHaveLength(3);
    };
    await scenario({ replicas: 2 }, script, { seeds: 1 });
  }
});
