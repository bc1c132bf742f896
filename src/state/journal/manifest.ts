import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { randomId } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import { type Disk, DRAFT_SUFFIX, type Host, writeAtomically } from '../disk.ts';
import { checkVersion } from '../records.ts';
import { JOURNAL_FORMAT, readSegment, SEGMENT_SUFFIX, type Segment } from './segment.ts';

/** Says which files make up the journal, so that a missing one is noticed and a change of several is atomic. */
export interface Manifest {
  readonly id: string;
  /** The finished segments, oldest first. */
  readonly segments: readonly Segment[];
  /** The segments whose length is not recorded yet. A running journal has at most one. */
  readonly unfinished: readonly string[];
  /** The highest sequence number in any segment that was ever finished. */
  readonly lastSequence: number;
  /** The time of the newest entry that the retention has removed. */
  readonly expiredThrough?: number;
  /** The last file that was taken from the inbox, where a crash may have left it. */
  readonly adopted?: string;
  /** Why rows are missing. The stored format fixes this name. */
  readonly hole?: string;
  readonly siblings: readonly string[];
}

const FILE_NAME: string = 'manifest.json';

export function writeManifest(host: Host, folder: string, journal: Manifest): Promise<void> {
  const content = { format: JOURNAL_FORMAT.version, checksum: crc32(JSON.stringify(journal)), journal };
  return writeAtomically(host, join(folder, FILE_NAME), [Buffer.from(JSON.stringify(content))]);
}

/** Undefined if it is missing or damaged. */
async function readManifest(disk: Disk, folder: string): Promise<Manifest | undefined> {
  const path = join(folder, FILE_NAME);
  const text = (await disk.read(path))?.toString();
  let content: { format?: unknown; checksum?: unknown; journal?: Manifest } | null;
  try {
    content = JSON.parse(text ?? 'null');
  } catch {
    return undefined;
  }
  if (typeof content?.format === 'number') checkVersion(JOURNAL_FORMAT, content.format, path);
  return content?.journal && content.checksum === crc32(JSON.stringify(content.journal))
    ? content.journal
    : undefined;
}

export function damageIn(segmentName: string): string {
  return `the journal's file ${segmentName} is missing or damaged`;
}

/** Fixes the length of what a dead or paused owner was writing. Whatever it adds later is ignored. */
async function finishSegments(disk: Disk, folder: string, manifest: Manifest, log: Log): Promise<Manifest> {
  let { hole, lastSequence } = manifest;
  const segments = [...manifest.segments];
  for (const name of manifest.unfinished) {
    const { entries, end, fileBytes, isDamaged } = await readSegment(disk, join(folder, name));
    // Its owner may have died between a write and the sync.
    await disk.sync(join(folder, name));
    if (isDamaged) hole ??= damageIn(name);
    if (end < fileBytes) log.warn('Left out an unfinished write at the end of the journal', { file: name });
    const last = entries.at(-1);
    if (!last) continue;
    segments.push({ name, bytes: end, lastSequence: last.sequence, lastTime: last.time });
    lastSequence = Math.max(lastSequence, last.sequence);
  }
  return { ...manifest, segments, unfinished: [], lastSequence, hole };
}

/** Brings the folder to a clean state after whatever its last owner left. */
export async function recoverManifest(host: Host, folder: string, log: Log): Promise<Manifest> {
  const { disk, clock } = host;
  // The last owner may have died before it synced the folder or its parents.
  await disk.makeDirectory(dirname(folder));
  await disk.sync(folder);
  const files = await disk.list(folder);
  const present = files.filter((name) => name.endsWith(SEGMENT_SUFFIX));
  const stored = await readManifest(disk, folder);
  const isNew = present.length === 0 && !files.includes(FILE_NAME);
  const hole = isNew ? undefined : damageIn(FILE_NAME);
  const found = stored ?? {
    id: randomId(clock),
    segments: [],
    unfinished: present,
    lastSequence: 0,
    hole,
    siblings: [],
  };
  const manifest = await finishSegments(disk, folder, found, log);
  if (!stored || stored.unfinished.length > 0) await writeManifest(host, folder, manifest);
  const listed = new Set(manifest.segments.map(({ name }) => name));
  const leftovers = [...present, ...files.filter((name) => name.endsWith(DRAFT_SUFFIX))];
  for (const name of leftovers) if (!listed.has(name)) await disk.remove(join(folder, name));
  return manifest;
}
