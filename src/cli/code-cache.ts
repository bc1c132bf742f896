// Runs the bundle's chunks from the bytecode that the build has left beside them, which spares compiling them.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire, Module } from 'node:module';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';

/** V8 itself checks only its own version and flags, and the source's length. */
export function cacheFileOf(file: string, source: Buffer): string {
  const hash = createHash('sha256').update(`${process.version} ${process.platform} ${process.arch}`);
  return `${file}.${hash.update(source).digest('hex').slice(0, 16)}.cache`;
}

export function compileChunk(file: string, source: Buffer, cachedData?: Buffer): Script {
  const wrapped = `(function (exports, require, module, __filename, __dirname) {${source}\n})`;
  return new Script(wrapped, { filename: file, cachedData });
}

/** Like `require`, and with the same modules, so that a plug-in that imports the package gets those that run. */
export function loadChunk(file: string): unknown {
  const require = createRequire(file);
  if (require.cache[file]) return require.cache[file].exports;
  const source = readFileSync(file);
  const cacheFile = cacheFileOf(file, source);
  if (!existsSync(cacheFile)) return require(file);

  const folder = dirname(file);
  const requireInChunk = (id: string): unknown =>
    id.startsWith('./') ? loadChunk(join(folder, id)) : require(id);
  const module = Object.assign(new Module(file), { filename: file });
  const run = compileChunk(file, source, readFileSync(cacheFile)).runInThisContext();
  require.cache[file] = module;
  try {
    run(module.exports, requireInChunk, module, file, folder);
  } catch (error) {
    delete require.cache[file];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}
