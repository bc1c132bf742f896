import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PRIVATE_DIRECTORY, syncDirectory, unless, writeAtomically } from '../files.ts';
import { Layout, type RowChanges } from './layout.ts';
import { damageIn } from './manifest.ts';
import { frameRecord } from './records.ts';
import { frameLayout, readSegment, SEGMENT_SUFFIX, segmentName } from './segment.ts';
import type { Store } from './store.ts';

function inboxOf(directory: string): string {
  return join(directory, 'inbox');
}

async function waitingFiles(inbox: string): Promise<string[]> {
  const names = (await unless(['ENOENT'], readdir(inbox))) ?? [];
  return names.filter((name) => name.endsWith(SEGMENT_SUFFIX)).sort();
}

/** Leaves an entry for the journal's owner, as a segment of its own. It needs no lock. */
export async function deliverToInbox(directory: string, layout: Layout, changes: RowChanges): Promise<void> {
  const payload = layout.encode(changes);
  const inbox = inboxOf(directory);
  if (await mkdir(inbox, { recursive: true, mode: PRIVATE_DIRECTORY })) await syncDirectory(directory);
  const name = segmentName(Number.parseInt((await waitingFiles(inbox)).at(-1) ?? '0', 10) + 1);
  const entry = frameRecord(name, { sequence: 1, time: Date.now(), payload });
  await writeAtomically(join(inbox, name), Buffer.concat([...frameLayout(name, layout), ...entry]));
}

/** Moves what waits in the inbox into the journal, each file exactly once. Calls must not overlap. */
export async function adoptInbox(directory: string, store: Store): Promise<void> {
  const inbox = inboxOf(directory);
  for (const name of await waitingFiles(inbox)) {
    const { layoutText, entries } = await readSegment(join(inbox, name));
    if (layoutText === undefined || entries.length === 0) await store.markHole(damageIn(`inbox/${name}`));
    else await store.adopt(name, Layout.parse(layoutText), entries[0].payload);
    await rm(join(inbox, name), { force: true });
    await syncDirectory(inbox);
  }
}
