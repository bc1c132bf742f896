// Bundles the command and the plug-in API into dist. docs/architecture.md gives the reasons for the layout.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { build, type OutputChunk } from 'rolldown';
import { cacheFileOf, compileChunk } from '../src/cli/code-cache.ts';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const DIST = join(ROOT, 'dist');
const BUNDLE = join(DIST, 'bundle');
const COMMAND = join(DIST, 'src/cli/main.js');

const EXTERNAL = [
  '@node-rs/crc32',
  // `ws` and `debug` use these only if they happen to be installed.
  'bufferutil',
  'utf-8-validate',
  'supports-color',
  // grpc-js needs it only for channelz and load reports, which the bridge turns off.
  '@grpc/proto-loader',
];

/** The parts of the API that only a plug-in can need: half of zod, and the objects that list all names. */
const FOR_PLUGINS = [
  /\/src\/plugin\.ts$/,
  /\/zod\/(v4\/(core|locales)\/)?index\.js$/,
  /\/zod\/v4\/locales\/(?!en\.js)/,
  /\/zod\/v4\/(classic\/(external|from-json-schema|deep-partial|in-out)|core\/(compile|visit))\.js$/,
];
const isForPlugins = (id: string): boolean => FOR_PLUGINS.some((path) => path.test(id.replaceAll(sep, '/')));

/** A library's or a connector's chunk is named after it, for the sake of stack traces. */
const OWNER = /.*[\\/](?:node_modules|connectors)[\\/]([\w-]+)[\\/]/;

async function bundle(): Promise<OutputChunk[]> {
  const { output } = await build({
    cwd: ROOT,
    input: { program: 'src/cli/program.ts', plugin: 'src/plugin.ts', internals: 'src/internals.ts' },
    platform: 'node',
    external: EXTERNAL,
    preserveEntrySignatures: 'allow-extension',
    treeshake: { moduleSideEffects: (id) => (isForPlugins(id) ? false : undefined) },
    optimization: { inlineConst: { mode: 'all', pass: 3 } },
    output: {
      dir: BUNDLE,
      format: 'cjs',
      strict: true,
      entryFileNames: '[name].cjs',
      chunkFileNames: ({ facadeModuleId }) => `${OWNER.exec(facadeModuleId ?? '')?.[1] ?? '[name]'}.cjs`,
      comments: { legal: true, annotation: false, jsdoc: false },
      // Node decodes ASCII faster, and V8 keeps it in half the space.
      charset: 'ascii',
      codeSplitting: {
        groups: [
          { name: 'plugin-api', test: isForPlugins, includeDependenciesRecursively: false },
          // With all that it imports, so that the data path lies in one scope.
          { name: 'core', test: /src[\\/]cli[\\/]run\.ts$/ },
        ],
      },
    },
  });
  return output.filter((file) => file.type === 'chunk');
}

async function writeCommand(): Promise<void> {
  await build({
    cwd: ROOT,
    input: 'src/cli/main.ts',
    platform: 'node',
    output: { file: COMMAND, format: 'cjs' },
  });
  chmodSync(COMMAND, 0o755);
  // Starting Node's loader of ES modules would take longer than loading the bundle.
  writeFileSync(join(COMMAND, '../package.json'), '{ "type": "commonjs" }\n');
}

function writePluginApi(chunks: OutputChunk[]): void {
  const { exports } = chunks.find(({ fileName }) => fileName === 'plugin.cjs');
  // The bundler adds one of its own, through which the command gets the whole API.
  const names = exports.filter((name) => name !== 'plugin_exports');
  const lines = ["import api from '../bundle/plugin.cjs';", `export const { ${names.join(', ')} } = api;`];
  writeFileSync(join(DIST, 'src/plugin.js'), `${lines.join('\n')}\n`);
}

function writeLicences(chunks: OutputChunk[]): void {
  const modules = chunks.flatMap(({ moduleIds }) => moduleIds);
  const folders = modules.flatMap((id) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0] ?? []);
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license, author } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[sc]e|notice|copying)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim());
    const credit = author ? `, by ${author.name ?? author}` : '';
    return [`${name} ${version} (${license})${credit}`, ...texts].join('\n\n');
  });
  writeFileSync(join(DIST, 'THIRD-PARTY-LICENSES.txt'), `${notices.join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}

function writeCodeCache({ fileName }: OutputChunk): void {
  const file = join(BUNDLE, fileName);
  const source = readFileSync(file);
  // V8 would compile each function only at its first call. It refuses a cache that was written under other flags.
  setFlagsFromString('--no-lazy');
  const script = compileChunk(file, source);
  setFlagsFromString('--lazy');
  writeFileSync(cacheFileOf(file, source), script.createCachedData());
}

rmSync(DIST, { recursive: true, force: true });
const chunks = await bundle();
await writeCommand();
writePluginApi(chunks);
writeLicences(chunks);
// `import()` works only in code that Node has compiled itself.
for (const chunk of chunks) if (!/\bimport\(/.test(chunk.code)) writeCodeCache(chunk);
