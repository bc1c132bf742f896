import { compressSync } from 'snappy';
import { expect, onTestFinished, test } from 'vitest';
import { runCommand, startBridge, writeConfig } from '../support/bridge.ts';
import { produce } from '../support/kafka.ts';
import { pipelineOn } from '../support/pipelines.ts';

/** As when node_modules was installed for another platform. */
const BREAK_SNAPPY = `
const Module = require('node:module');
const load = Module._load;
Module._load = (request, ...rest) => {
  if (request === 'snappy') throw new Error('invalid ELF header');
  return load(request, ...rest);
};`;

test('a codec that cannot be loaded stops the pipeline, and its message waits for a mended bridge', async () => {
  const feed = await pipelineOn('kafka');
  const packed = { value: compressSync('{"n":2}'), headers: { 'content-encoding': 'snappy' } };
  await produce(feed.server, feed.name, [{ value: { n: 1 } }, packed, { value: { n: 3 } }]);
  const file = writeConfig(feed.config(), { 'break.cjs': BREAK_SNAPPY });

  const broken = startBridge(file, { nodeArgs: ['--require', file.replace('connector.yaml', 'break.cjs')] });
  onTestFinished(() => broken.stop('SIGKILL'));
  await broken.waitForLog(/snappy cannot be loaded.*invalid ELF header/);
  expect(await broken.exited).toBe(1);
  expect(await runCommand(['dead-letters', 'list', file, '--json'])).toMatchObject({ code: 0, stdout: '' });

  const mended = startBridge(file);
  onTestFinished(() => mended.stop('SIGKILL'));
  await feed.holds([1, 2, 3]);
});
