import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { isListening } from '../../services/ports.ts';
import { spawnOwned } from '../../services/process.ts';
import { eventually } from '../../support/eventually.ts';

test('a server and its folder go when their parent is killed', async () => {
  const services = fileURLToPath(new URL('../../services', import.meta.url));
  const script = `
    const jiti = require('jiti').createJiti(process.cwd());
    const { startMosquitto } = jiti(${JSON.stringify(join(services, 'mosquitto.ts'))});
    startMosquitto().then(({ port, folder }) => console.log(JSON.stringify({ port, folder })));`;
  const parent = spawnOwned(process.execPath, ['-e', script], { stdio: ['ignore', 'pipe', 'inherit'] });
  const { port, folder } = JSON.parse(await once(parent.stdout, 'data'));
  expect(await isListening(port)).toBe(true);

  parent.kill('SIGKILL');
  await eventually(async () => expect([await isListening(port), existsSync(folder)]).toEqual([false, false]));
});
