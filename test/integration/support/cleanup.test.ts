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
    const { startMosquitto } = await import(${JSON.stringify(join(services, 'mosquitto.ts'))});
    const { port, folder } = await startMosquitto();
    console.log(JSON.stringify({ port, folder }));`;
  const parent = spawnOwned(process.execPath, [
    '--import=jiti/register',
    '--input-type=module',
    '-e',
    script,
  ]);
  const { port, folder } = JSON.parse(await once(parent.stdout, 'data'));
  expect(await isListening(port)).toBe(true);

  parent.kill('SIGKILL');
  await eventually(async () => expect([await isListening(port), existsSync(folder)]).toEqual([false, false]));
});
