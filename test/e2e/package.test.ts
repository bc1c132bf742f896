/** Runs what `npm pack` ships, outside the checkout and with its declared dependencies only. */
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { spawnOwned } from '../services/process.ts';
import { writeConfig } from '../support/bridge.ts';
import { eventually } from '../support/eventually.ts';
import { produce } from '../support/kafka.ts';
import { pipelineOn } from '../support/pipelines.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const run = promisify(execFile);

const PLUGIN = `
import assert from 'node:assert/strict';
import * as imported from 'deephaven-bridge';
import { type PluginExport, settings, z } from 'deephaven-bridge';

export default ((handed) => {
  assert.deepEqual({ ...imported }, { ...handed });
  assert.equal(imported.BridgeError, handed.BridgeError);
  assert.ok(settings.text instanceof z.ZodType);
  assert.equal(z.toJSONSchema(z.string()).type, 'string');
  const options = settings.section({ unit: z.enum(['bytes']).default('bytes') });
  return { formats: [{ format: 'length', options, parser: () => (bytes) => ({ n: bytes.length }) }] };
}) satisfies PluginExport;
`;
const TSCONFIG = {
  compilerOptions: { strict: true, module: 'nodenext', types: ['node'] },
  files: ['plugin.mts'],
};

/** Links the dependencies, since installing them would need a registry. */
async function installInto(folder) {
  const packed = await run('npm', ['pack', '--ignore-scripts', '--json', '--pack-destination', folder], {
    cwd: ROOT,
  });
  const installed = join(folder, 'node_modules/deephaven-bridge');
  mkdirSync(installed, { recursive: true });
  await run('tar', ['xzf', join(folder, JSON.parse(packed.stdout)[0].filename), '--strip-components=1'], {
    cwd: installed,
  });
  const { bin, dependencies } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  for (const name of [...Object.keys(dependencies), '@types/node']) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
  return join(installed, bin['dh-bridge']);
}

test('the package fills a table, with a plug-in written in TypeScript', async () => {
  const feed = await pipelineOn('kafka');
  const file = writeConfig(
    feed.config({ value: { format: 'length' } }, { plugins: ['plugin.mjs'], log: { level: 'warn' } }),
    {
      'plugin.mts': PLUGIN,
      'tsconfig.json': JSON.stringify(TSCONFIG),
    },
  );
  const command = await installInto(dirname(file));
  await run(join(ROOT, 'node_modules/.bin/tsc'), ['--project', dirname(file)]);
  await produce(feed.server, feed.name, [{ value: 'four' }]);
  const bridge = spawnOwned(process.execPath, [command, 'run', file], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  onTestFinished(() => void bridge.kill('SIGKILL'));
  await eventually(async () => expect(await feed.reader.rows(feed.name)).toMatchObject([{ n: 4 }]));
});
