// Each test takes one safeguard away from outside, and expects the ledger to notice.
import { expect, test } from 'vitest';
import { atCall, run, scenario } from '../../simulation/scenario.ts';
import { runSchedule } from '../../simulation/schedule.ts';

const MOST_SCHEDULES = 400;
const LOG = { broker: 'log', kind: 'append', update: undefined, restore: 'all', badKinds: [] } as const;

/** The first violation, from a schedule that passes without the sabotage. */
async function catchSabotage(sabotage, options) {
  for (let seed = 1; seed <= MOST_SCHEDULES; seed++) {
    const { violation } = await runSchedule(seed, { ...options, sabotage });
    if (!violation) continue;
    expect((await runSchedule(seed, options)).violation).toBeUndefined();
    return violation;
  }
  return 'nothing was noticed';
}

function withoutFence(client) {
  const unbind = client.unbind.bind(client);
  client.unbind = (variables) => unbind(variables.filter((name) => !name.startsWith('_bridge_alias_')));
  return client;
}

function withoutBarrier(client) {
  const addObjects = client.addObjects.bind(client);
  client.addObjects = async (variable, columns, rows, times) => {
    if (rows[0].Stream !== '#barrier events') await addObjects(variable, columns, rows, times);
  };
  return client;
}

function acknowledgingEarly(source) {
  const open = (intake, spec) => {
    const stream = intake.open({ ...spec, acknowledge() {} });
    const push = stream.push.bind(stream);
    stream.push = (message) => {
      spec.acknowledge(message.position);
      return push(message);
    };
    return stream;
  };
  return { run: (intake, signal) => source.run({ ...intake, open: (spec) => open(intake, spec) }, signal) };
}

test('without the fence, a former owner repeats rows', async () => {
  const options = { setup: { ...LOG, replicas: 2 }, faults: /pause|no way to the group|slow request/ };
  expect(await catchSabotage({ client: withoutFence }, options)).toMatch(/has \d rows, and may have 1/);
});

test('without the barrier, a write that just beats the fence is repeated', async () => {
  const script = async (world) => {
    await run(world);
    world.publish(3);
    const owner = await atCall(world, 'add rows', (process) => world.pause(process));
    await atCall(world, 'lookUp', () => world.resume(owner));
    await world.scheduler.sleep(0.01);
    world.kill(owner);
    await run(world, []);
  };
  const setup = { kind: 'blink', replicas: 2 } as const;
  await scenario(setup, script, { seeds: 10 });
  const sabotaged = scenario(setup, script, { seeds: 10, sabotage: { client: withoutBarrier } });
  await expect(sabotaged).rejects.toThrow(/has 2 rows, and may have 1/);
});

test('a source that acknowledges early loses messages', async () => {
  const options = { setup: { ...LOG, broker: 'rabbitmq' }, faults: /^kill$/ };
  expect(await catchSabotage({ source: acknowledgingEarly }, options)).toMatch(
    /is missing, and the state is live|the state is live before message/,
  );
});
