import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import type { Deephaven } from '../services/deephaven.ts';
import { spawnOwned } from '../services/process.ts';
import { eventually } from '../support/eventually.ts';
import { startReader } from '../support/reader.ts';

const fromRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Each living process, as its id and its parent's. */
function processes(): number[][] {
  const lines = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' }).trim().split('\n');
  return lines.filter((line) => !line.includes('Z')).map((line) => line.trim().split(/\s+/, 2).map(Number));
}

test('the demo shows three ticking tables, and Ctrl-C leaves nothing running', async () => {
  const demo = spawnOwned(process.execPath, [fromRoot('node_modules/.bin/jiti'), fromRoot('demo/main.ts')]);
  onTestFinished(() => void demo.kill('SIGKILL'));
  let output = '';
  for (const stream of [demo.stdout, demo.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }
  const address = /http:\/\/(127\.0\.0\.1):(\d+)\/ide\/\?psk=([0-9a-f]{32})/;
  await eventually(() => expect(output).toMatch(address), { timeout: 150_000 });
  const [, host, port, psk] = address.exec(output);
  const reader = await startReader({ host, port: Number(port), psk } as Deephaven);
  onTestFinished(() => void reader.close());

  const snapshot = async () => ({
    devices: (await reader.columns('device_status')).Device,
    readings: await reader.size('reading_history'),
    vibration: (await reader.columns('vibration_by_site')).MmPerSecond,
  });
  const first = await eventually(async () => {
    const now = await snapshot();
    expect([now.devices.length, now.readings > 0, now.vibration.length]).toEqual([12, true, 3]);
    return now;
  });
  await eventually(async () => {
    const now = await snapshot();
    expect(now.devices).not.toEqual(expect.arrayContaining(first.devices));
    expect(now.readings).toBeGreaterThan(first.readings);
    expect(now.vibration).not.toEqual(first.vibration);
  });
  expect(await reader.size('bridge_dead_letters')).toBe(0);

  const children = processes().flatMap(([pid, parent]) => (parent === demo.pid ? [pid] : []));
  expect(children.length).toBeGreaterThanOrEqual(2);
  demo.kill('SIGINT');
  expect((await once(demo, 'exit'))[0]).toBe(0);
  await eventually(() => expect(processes().filter(([pid]) => children.includes(pid))).toEqual([]));
});
