import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { systemClock } from '../../../src/core/clock.ts';
import { type DeephavenUnderTest, deephavenContract, SLOW_SCRIPT_MS } from '../../contract/deephaven.ts';
import { type Deephaven as Server, startDeephaven } from '../../services/deephaven.ts';
import { sharedDeephaven } from '../../services/shared.ts';
import { startProxy } from '../../support/proxy.ts';
import { connected, redefining, validating } from './fixture.ts';

function real(server: Server): DeephavenUnderTest {
  return {
    clock: systemClock,
    connect: () => connected(server.config),
    async connectHoldable() {
      const proxy = await startProxy(server.port);
      onTestFinished(() => proxy.close());
      const client = await connected({ ...server.config, url: `grpc://${proxy.address}` });
      return { client, hold: () => proxy.holdRequests(), release: () => proxy.release() };
    },
    async restart(whileDown) {
      await server.stop('SIGKILL');
      await whileDown();
      await server.start();
    },
    script: (action, name) =>
      ({
        redefine: redefining({ name, kind: 'append' }),
        delete: `del ${name}`,
        null: `${name} = None`,
        number: `${name} = 5`,
        filter: `${name} = ${name}.where("Id <= 10")`,
        validate: validating(name),
        slow: `__import__("time").sleep(${SLOW_SCRIPT_MS / 1000})`,
        fail: 'raise ValueError("no such sensor")',
      })[action],
  };
}

describe.each([true, false])('the real server, with console %s', (hasConsole) => {
  let server: Server;
  beforeAll(async () => {
    server = await (hasConsole ? sharedDeephaven() : startDeephaven({ console: false, heap: '512m' }));
  });
  afterAll(() => (hasConsole ? undefined : server?.stop('SIGKILL')));
  deephavenContract(hasConsole, () => real(server));
});
