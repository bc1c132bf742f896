import { randomUUID } from 'node:crypto';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Log } from '../../core/log.ts';
import { unless, writeAtomically } from '../files.ts';
import { checkFormat, FORMAT_VERSION } from './format.ts';
import { readSegment, SEGMENT_SUFFIX, type Segment } from './segment.ts';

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
  readonly hole?: string;
  readonly siblings: readonly string[];
}

const FILE_NAME: string = 'manifest.json';

export function writeManifest(folder: string, journal: Manifest): Promise<void> {
  const content = { format: FORMAT_VERSION, checksum: crc32(JSON.stringify(journal)), journal };
  return writeAtomically(join(folder, FILE_NAME), JSON.stringify(content));
}

/** Undefined if it is missing or damaged. */
async function readManifest(folder: string): Promise<Manifest | undefined> {
  const path = join(folder, FILE_NAME);
  const text = await unless(['ENOENT'], readFile(path, 'utf8'));
  let content: { format?: unknown; checksum?: unknown; journal?: Manifest } | null;
  try {
    content = JSON.parse(text ?? 'null');
  } catch {
    return undefined;
  }
  if (typeof content?.format === 'number') checkFormat(content.format, path);
  return content?.journal && content.checksum === crc32(JSON.stringify(content.journal))
    ? content.journal
    : undefined;
}

export function damageIn(segmentName: string): string {
  return `the journal's file ${segmentName} is missing or damaged`;
}

/** Fixes the length of what a dead or paused owner was writing. Whatever it adds later is ignored. */
async function finishSegments(folder: string, manifest: Manifest, log: Log): Promise<Manifest> {
  let { hole, lastSequence } = manifest;
  const segments = [...manifest.segments];
  for (const name of manifest.unfinished) {
    const { layoutText, entries, soundBytes, fileBytes, hasGap } = await readSegment(join(folder, name));
    if (hasGap || layoutText === undefined) hole ??= damageIn(name);
    if (soundBytes < fileBytes)
      log.warn('Left out an unfinished write at the end of the journal', { file: name });
    const last = entries.at(-1);
    if (!last) continue;
    segments.push({ name, bytes: soundBytes, lastSequence: last.sequence, lastTime: last.time });
    lastSequence = Math.max(lastSequence, last.sequence);
  }
  return { ...manifest, segments, unfinished: [], lastSequence, hole };
}

/** Brings the folder to a clean state after whatever its last owner left. */
export async function recoverManifest(folder: string, log: Log): Promise<Manifest> {
  const files = (await readdir(folder)).sort();
  const present = files.filter((name) => name.endsWith(SEGMENT_SUFFIX));
  const stored = await readManifest(folder);
  const isNew = present.length === 0 && !files.includes(FILE_NAME);
  const hole = isNew ? undefined : damageIn(FILE_NAME);
  const found = stored ?? {
    id: randomUUID(),
    segments: [],
    unfinished: present,
    lastSequence: 0,
    hole,
    siblings: [],
  };
  const manifest = await finishSegments(folder, found, log);
  if (!stored || stored.unfinished.length > 0) await writeManifest(folder, manifest);
  const listed = new Set(manifest.segments.map(({ name }) => name));
  for (const name of present) if (!listed.has(name)) await rm(join(folder, name), { force: true });
  return manifest;
}
