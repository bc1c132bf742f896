/** What the built command loads, and from where. */
import { execFile } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../services/process.ts';
import { startBridge, writeConfig } from '../support/bridge.ts';
import { pipelineOn } from '../support/pipelines.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const run = promisify(execFile);

const REPORT_LOADS = `
const vm = require('node:vm');
const fromBytecode = [];
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    if (this.cachedDataRejected === false) fromBytecode.push(options.filename);
  }
};
process.on('exit', () => console.log(JSON.stringify({ files: Object.keys(require.cache), fromBytecode })));`;

/** A file's own package, or for a chunk those that were bundled into it. */
function packagesIn(file) {
  const paths = file.endsWith('.cjs') ? (readFileSync(file, 'utf8').match(/^\/\/ \S+$/gm) ?? []) : [file];
  return paths.flatMap((path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
}

test('a run on Kafka and JSON loads no library that it does not use, and compiles no chunk', async () => {
  const feed = await pipelineOn('kafka');
  await feed.publish([{ n: 1 }]);
  const file = writeConfig(feed.config(), { 'report.cjs': REPORT_LOADS });
  const bridge = startBridge(file, { nodeArgs: ['--require', file.replace('connector.yaml', 'report.cjs')] });
  onTestFinished(() => bridge.stop('SIGKILL'));
  await feed.holds([1]);
  await bridge.stop();

  const { files, fromBytecode } = JSON.parse(bridge.stdout);
  const packages = [...new Set<string>(files.flatMap(packagesIn))];
  expect(packages).toEqual(expect.arrayContaining(['kafkajs', '@grpc/grpc-js', '@node-rs/crc32']));
  expect(packages.filter((name) => /mqtt|amqp|avsc|snappy|lz4|zstd|prom-client/.test(name))).toEqual([]);
  const chunks = files.filter((each) => each.includes('/dist/bundle/'));
  expect(chunks.join()).not.toMatch(/plugin\.cjs/);
  expect(fromBytecode.sort()).toEqual(chunks.sort());
});

test('a chunk that was edited runs as edited, even if its length is the same', async () => {
  const folder = scratchFolder('edited');
  for (const name of ['dist', 'package.json'])
    cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const chunk = join(folder, 'dist/bundle/program.cjs');
  writeFileSync(chunk, readFileSync(chunk, 'utf8').replace('check a config', 'CHECK A CONFIG'));
  const { stdout } = await run(process.execPath, [join(folder, 'dist/src/cli/main.js'), '--help']);
  expect(stdout).toContain('CHECK A CONFIG');
});

test('every bundled library has its notice', () => {
  const folder = join(ROOT, 'dist/bundle');
  const bundled = readdirSync(folder).flatMap((name) =>
    name.endsWith('.cjs') ? packagesIn(join(folder, name)) : [],
  );
  const notices = readFileSync(join(ROOT, 'dist/THIRD-PARTY-LICENSES.txt'), 'utf8');
  expect(bundled).toContain('mqtt');
  for (const name of new Set(bundled)) expect(notices).toMatch(new RegExp(`^${name} \\d`, 'm'));
  expect(notices).toContain(readFileSync(join(ROOT, 'node_modules/apache-arrow/NOTICE.txt'), 'utf8').trim());
});
