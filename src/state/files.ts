import { open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';

export const PRIVATE_FILE: number = 0o600;
export const PRIVATE_DIRECTORY: number = 0o700;

/** Undefined if the operation fails with one of these codes. */
export async function unless<T>(codes: readonly string[], operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

export async function syncDirectory(path: string): Promise<void> {
  // Windows cannot open a directory, and needs no such sync.
  if (process.platform === 'win32') return;
  const directory = await open(path, 'r');
  await directory.sync().finally(() => directory.close());
}

/** After a crash the file has all of the content, or is as it was. */
export async function writeAtomically(path: string, content: string | Buffer): Promise<void> {
  const draft = `${path}.draft`;
  const file = await open(draft, 'w', PRIVATE_FILE);
  try {
    await file.writeFile(content);
    await file.datasync();
  } finally {
    await file.close();
  }
  await rename(draft, path);
  await syncDirectory(dirname(path));
}
