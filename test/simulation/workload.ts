// The messages of a run, each with what the ledger knows of its fate.
import type { Random } from './random.ts';

export type Update = 'plain' | 'version' | 'merge' | 'replace';

/**
 * `garbage` is not JSON. A `mendable` message has a value that only the mended config can read, and a `refused`
 * one has a value that the table's validator refuses.
 */
export type MessageKind = 'row' | 'delete' | 'garbage' | 'mendable' | 'refused';

export interface Content {
  readonly kind: MessageKind;
  readonly key: number;
  readonly version: number;
  /** The columns that a merging table takes from it. */
  readonly sets: readonly ('A' | 'B')[];
  /** It deletes all rows of its key's scope, and then sets its own unless it is a delete. */
  readonly isSnapshot?: boolean;
}

export function scopeOf(key: number): number {
  return key >> 2;
}

export class Published {
  readonly value: Buffer;
  partition = 0;
  /** It was published while the pipeline's starting point was still open, so the table may lack it. */
  isOptional = false;
  /** Either of these means that the table must lack it. */
  isBeforeStart = false;
  isAborted = false;
  /** Why the broker no longer has it, if not because it was acknowledged. */
  destroyedBy: string | undefined;
  /** The broker has been told that it is safe. */
  isAcknowledged = false;
  /** The state_dirs of the processes that were given it. */
  readonly givenTo = new Set<object>();
  /** Those processes themselves. */
  readonly readBy = new Set<object>();
  /** The state_dir of the process whose acknowledgement took it from a queue. */
  acknowledgedBy: object | undefined;
  /** How many more rows than one it may have: one for each redelivery, and each fault while it was under way. */
  repeatsAllowed = 0;
  /** The same for the exemptions. */
  repeatsExcused = 0;

  constructor(
    readonly id: number,
    readonly time: number,
    readonly content: Content,
  ) {
    const { kind, key, version, sets, isSnapshot } = content;
    const checked = kind === 'mendable' ? '"many"' : kind === 'refused' ? -1 : 1;
    const fields = sets.map((column) => `,"${column}":${id}`).join('');
    const scope = isSnapshot === undefined ? '' : `,"Scope":${scopeOf(key)},"Snapshot":${isSnapshot}`;
    const json = `{"Id":${id},"Key":${key},"Version":${version},"Checked":${checked},"Gone":${kind === 'delete'}${scope}${fields}}`;
    this.value = Buffer.from(kind === 'garbage' ? json.slice(0, -1) : json);
  }

  get isBad(): boolean {
    return this.content.kind !== 'row' && this.content.kind !== 'delete';
  }
}

export function idOf(value: Buffer): number {
  return Number.parseInt(value.toString('latin1', '{"Id":'.length), 10);
}

export function randomContent(
  random: Random,
  id: number,
  update: Update | undefined,
  badKinds: readonly MessageKind[],
): Content {
  let kind: MessageKind = 'row';
  if (update !== undefined && random.chance(0.12)) kind = 'delete';
  if (badKinds.length > 0 && random.chance(0.1)) kind = random.pick(badKinds);
  return {
    kind,
    // The keys move on, so that a later write does not hide what a fault did to an earlier one.
    key: (id >> 2) + random.between(0, 2),
    version: random.between(0, 99) * 10_000 + id,
    sets: update === 'merge' ? random.pick([['A'], ['B'], ['A', 'B']] as const) : ['A', 'B'],
    ...(update === 'replace' && { isSnapshot: random.chance(0.2) }),
  };
}
