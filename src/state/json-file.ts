import { basename, dirname } from 'node:path';
import { BridgeError } from '../core/errors.ts';
import { type Host, removeOldDrafts, writeAtomically } from './disk.ts';

/** Undefined if the file is missing. It also clears up after an interrupted `writeJsonFile`. */
export async function readJsonFile(host: Host, path: string): Promise<unknown> {
  const names = await host.disk.list(dirname(path)).catch(() => []);
  await removeOldDrafts(
    host,
    dirname(path),
    names.filter((name) => name.startsWith(`${basename(path)}.`)),
  );
  const bytes = await host.disk.read(path);
  try {
    return bytes && JSON.parse(bytes.toString());
  } catch (cause) {
    const message = `${path} is damaged; restore it from a backup, or delete it to go on without what it recorded`;
    throw new BridgeError('STATE_DAMAGED', message, { retry: false, cause });
  }
}

/** Atomic, and on disk when it resolves. When two processes write at once, one of the values stays. */
export async function writeJsonFile(host: Host, path: string, value: unknown): Promise<void> {
  const content = Buffer.from(JSON.stringify(value));
  await host.disk.makeDirectory(dirname(path));
  await writeAtomically(host, path, [content]);
}
