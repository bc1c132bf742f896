import { beforeEach, describe, onTestFinished } from 'vitest';
import { type DeephavenUnderTest, deephavenContract, SLOW_SCRIPT_MS } from '../../contract/deephaven.ts';
import { directNetwork, SimulatedDeephaven } from '../../simulation/deephaven.ts';
import { virtualClock } from './virtual-clock.ts';

function simulated(console: boolean): DeephavenUnderTest {
  const clock = virtualClock();
  const server = new SimulatedDeephaven(clock, { console });
  server.defineScript('redefine', (name) => server.redefine(name));
  server.defineScript('delete', (name) => server.deleteVariable(name));
  server.defineScript('null', (name) => server.assign(name, 'null'));
  server.defineScript('number', (name) => server.assign(name, 'other'));
  server.defineScript('filter', (name) => server.setFilter(name, ({ Id }) => Number(Id) <= 10));
  server.defineScript('validate', (name) =>
    server.setValidator(name, ({ Id }) => (Number(Id) > 10 ? 'too large' : undefined)),
  );
  server.defineScript('slow', () => {}, SLOW_SCRIPT_MS);
  server.defineScript('fail', () => {
    throw new Error('no such sensor');
  });
  const connectOver = async (network) => {
    const client = server.client(network);
    onTestFinished(() => client.close());
    await client.connect();
    return client;
  };
  return {
    clock,
    script: (action) => action,
    connect: () => connectOver(directNetwork),
    async connectHoldable() {
      let gate: Promise<void> | undefined;
      let open: () => void;
      const call = async (name, onServer) => {
        await gate;
        return directNetwork.call(name, onServer);
      };
      const hold = () => {
        gate = new Promise((resolve) => {
          open = resolve;
        });
      };
      return { client: await connectOver({ ...directNetwork, call }), hold, release: () => open() };
    },
    async restart(whileDown) {
      server.stop();
      await whileDown();
      server.start();
    },
  };
}

describe.each([true, false])('the simulated server, with console %s', (hasConsole) => {
  let under: DeephavenUnderTest;
  beforeEach(() => {
    under = simulated(hasConsole);
  });
  deephavenContract(hasConsole, () => under);
});
