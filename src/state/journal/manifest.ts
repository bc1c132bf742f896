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
  /** The retention that removed it, where that is known. */
  readonly expiredAfterMs?: number;
  /** The last file that was taken from the inbox, where a crash may have left it. */
  readonly adopted?: string;
  /** Why rows are missing. The stored format fixes this name. */
  readonly hole?: string;
  readonly siblings: readonly string[];
  readonly versions?: Readonly<Record<string, number>>;
  /** Files of the inbox that a replacement of all rows made obsolete, where a crash may have left them. */
  readonly discarded?: readonly string[];
}

const FILE_NAME: string = 'manifest.json';
const TOMBSTONE: RegExp = /^(.+)@(.+)@(.+)\.expired$/;

/** A full disk has no room for a new manifest, so a segment's expiry is first recorded by renaming it to this. */
export function tombstoneOf({ name, lastSequence, lastTime }: Segment): string {
  return `${name}@${lastSequence}@${lastTime}.expired`;
}

export function isTombstone(name: string): boolean {
  return TOMBSTONE.test(name);
}

export function withoutExpired(manifest: Manifest, tombstone: string, retentionMs?: number): Manifest {
  const [, name, lastSequence, lastTime] = TOMBSTONE.exec(tombstone) ?? [];
  const segments = manifest.segments.filter((segment) => segment.name !== name);
  const unfinished = manifest.unfinished.filter((other) => other !== name);
  if (segments.length + unfinished.length === manifest.segments.length + manifest.unfinished.length)
    return manifest;
  return {
    ...manifest,
    segments,
    unfinished,
    lastSequence: Math.max(manifest.lastSequence, Number(lastSequence)),
    expiredThrough: Math.max(manifest.expiredThrough ?? 0, Number(lastTime)),
    expiredAfterMs: retentionMs,
  };
}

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

/** Removes the files that the manifest does not name, which an interrupted change has left. */
async function removeLeftovers(
  disk: Disk,
  folder: string,
  files: string[],
  manifest: Manifest,
): Promise<void> {
  const listed = new Set([...manifest.unfinished, ...manifest.segments.map(({ name }) => name)]);
  for (const name of files) {
    const isOurs = name.endsWith(SEGMENT_SUFFIX) || name.endsWith(DRAFT_SUFFIX);
    if (isOurs && !listed.has(name)) await disk.remove(join(folder, name));
  }
}

/** Works out the manifest from whatever the last owner left. It needs no room on the disk. */
export async function recoverManifest(
  host: Host,
  folder: string,
  log: Log,
): Promise<{ manifest: Manifest; isSaved: boolean }> {
  const { disk, clock } = host;
  // The last owner may have died before it synced the folder or its parents.
  await disk.makeDirectory(dirname(folder));
  await disk.sync(folder);
  const files = await disk.list(folder);
  const present = files.filter((name) => name.endsWith(SEGMENT_SUFFIX));
  const stored = await readManifest(disk, folder);
  const isNew = present.length === 0 && !files.includes(FILE_NAME);
  const hole = isNew ? undefined : damageIn(FILE_NAME);
  let found: Manifest = stored ?? {
    id: randomId(clock),
    segments: [],
    unfinished: present,
    lastSequence: 0,
    hole,
    siblings: [],
  };
  await removeLeftovers(disk, folder, files, found);
  for (const name of files.filter(isTombstone)) {
    await disk.truncate(join(folder, name));
    found = withoutExpired(found, name);
  }
  const isSaved = found === stored && stored.unfinished.length === 0;
  return { manifest: await finishSegments(disk, folder, found, log), isSaved };
}
