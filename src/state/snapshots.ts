// Copies of a keyed table on disk. Each is a folder of checksummed parts, and a manifest that is written last.
import { basename, dirname, join } from 'node:path';
import { BridgeError } from '../core/errors.ts';
import type { TableHeader } from '../table/header.ts';
import { Rows } from '../table/rows.ts';
import { rowsCopier } from '../table/widen.ts';
import { type Host, writeAtomically } from './disk.ts';
import { Layout } from './journal/layout.ts';
import { newFileName, RecordFile, type StoredFormat } from './records.ts';

export interface StoredSnapshot<Note> {
  readonly folder: string;
  /** What the writer has to say about the rows. */
  readonly note: Note;
  readonly layout: Layout;
  readonly parts: number;
}

const SNAPSHOT_FORMAT: StoredFormat = { name: 'snapshot', code: 'SNAPSHOT', version: 1 };
const SUFFIX = '.snapshot';
const MANIFEST = 'manifest';
/** A part is held in memory whole, and is restored in one write. */
const PART_BYTES: number = 4 * 2 ** 20;

/** Several processes may share the folder. It needs no lock, since each snapshot is valid by itself. */
export class SnapshotStore<Note> {
  constructor(
    private readonly host: Host,
    private readonly directory: string,
  ) {}

  /** Newest first, without the unfinished ones. Only the manifests are checked. */
  async list(onDamage: (folder: string) => void = () => {}): Promise<StoredSnapshot<Note>[]> {
    const found: StoredSnapshot<Note>[] = [];
    for (const folder of (await this.folders()).reverse()) {
      const manifest = await this.readFile(folder, MANIFEST);
      if (manifest) {
        const { note, layout, parts } = JSON.parse(manifest.toString());
        found.push({ folder, note, layout: Layout.parse(layout), parts });
      } else if (await this.host.disk.stat(join(folder, MANIFEST))) {
        onDamage(folder);
      }
    }
    return found;
  }

  async isIntact({ folder, parts }: StoredSnapshot<Note>): Promise<boolean> {
    for (let part = 0; part < parts; part++) if (!(await this.readFile(folder, partName(part)))) return false;
    return true;
  }

  /** Gives each part in the table's columns, which are matched by name. It is valid until the next. */
  async *read(
    { folder, layout, parts }: StoredSnapshot<Note>,
    { columns }: TableHeader,
  ): AsyncGenerator<Rows> {
    const decode = layout.decoder();
    const copy = rowsCopier(layout.columns, columns);
    const rows = new Rows(columns);
    for (let part = 0; part < parts; part++) {
      const payload = await this.readFile(folder, partName(part));
      if (!payload)
        throw new BridgeError('SNAPSHOT_GONE', `${folder} was replaced while it was read`, { retry: true });
      copy(rows, decode(payload).adds);
      yield rows;
      rows.clear();
    }
  }

  /** On disk when it resolves. Then it removes all earlier snapshots, but for the one in the folder `keep`. */
  async write(header: TableHeader, chunks: AsyncIterable<Rows>, note: Note, keep?: string): Promise<void> {
    const { disk, clock } = this.host;
    const earlier = await this.folders();
    const order = Number.parseInt(basename(earlier.at(-1) ?? '0'), 10) + 1;
    const folder = join(this.directory, newFileName(clock, order, SUFFIX));
    const layout = new Layout(header);
    const deletes = new Rows([]);
    let parts = 0;
    try {
      await disk.makeDirectory(folder);
      for await (const adds of inParts(header, chunks)) {
        const name = partName(parts++);
        await disk.create(join(folder, name), frame(folder, name, layout.encode({ adds, deletes })));
      }
      await disk.sync(folder);
      const manifest = Buffer.from(JSON.stringify({ note, layout: layout.text, parts }));
      await writeAtomically(this.host, join(folder, MANIFEST), frame(folder, MANIFEST, manifest));
    } catch (error) {
      await this.remove(folder);
      throw error;
    }
    for (const old of earlier) if (old !== keep) await this.remove(old);
  }

  /** The manifest goes first, so that an interrupted removal does not look like damage. */
  private async remove(folder: string): Promise<void> {
    await this.host.disk.remove(join(folder, MANIFEST));
    await this.host.disk.remove(folder);
  }

  private async folders(): Promise<string[]> {
    const names = await this.host.disk.list(this.directory);
    return names
      .filter((name) => /^\d/.test(name) && name.endsWith(SUFFIX))
      .map((name) => join(this.directory, name));
  }

  /** Undefined if the file is missing or damaged. */
  private async readFile(folder: string, name: string): Promise<Buffer | undefined> {
    const bytes = await this.host.disk.read(join(folder, name));
    return bytes && recordFile(folder, name).scan(bytes).records.at(0)?.payload;
  }
}

export function snapshotDirectory(journalDirectory: string): string {
  return join(dirname(journalDirectory), 'snapshots');
}

function partName(part: number): string {
  return `${part}.rows`;
}

function recordFile(folder: string, name: string): RecordFile {
  return new RecordFile(SNAPSHOT_FORMAT, `${basename(folder)}/${name}`);
}

function frame(folder: string, name: string, payload: Buffer): Buffer[] {
  return recordFile(folder, name).frame({ sequence: 0, time: 0, payload });
}

/** The server chooses the size of its chunks, so they are cut and joined. Each part is valid until the next. */
async function* inParts({ columns }: TableHeader, chunks: AsyncIterable<Rows>): AsyncGenerator<Rows> {
  const part = new Rows(columns);
  for await (const chunk of chunks) {
    const step = Math.ceil((chunk.length * PART_BYTES) / Math.max(1, chunk.byteLength));
    for (let start = 0; start < chunk.length; start += step) {
      part.appendRange(chunk, start, Math.min(chunk.length, start + step));
      if (part.byteLength < PART_BYTES / 2) continue;
      yield part;
      part.clear();
    }
  }
  if (part.length > 0) yield part;
}
