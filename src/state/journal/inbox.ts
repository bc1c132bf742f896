// A process without the journal's lock leaves its rows in the inbox, as a segment with one entry.
import { join } from 'node:path';
import { type Disk, type Host, removeOldDrafts, writeAtomically } from '../disk.ts';
import { Layout, type RowChanges } from './layout.ts';
import { damageIn } from './manifest.ts';
import { frameLayout, newSegmentFile, readSegment, SEGMENT_SUFFIX } from './segment.ts';
import type { Store } from './store.ts';

export class Inbox {
  private readonly disk: Disk;
  private readonly folder: string;

  constructor(
    private readonly host: Host,
    journalDirectory: string,
  ) {
    this.disk = host.disk;
    this.folder = join(journalDirectory, 'inbox');
  }

  async waiting(): Promise<string[]> {
    const names = await this.disk.list(this.folder);
    await removeOldDrafts(this.host, this.folder, names);
    return names.filter((name) => name.endsWith(SEGMENT_SUFFIX));
  }

  async deliver(layout: Layout, changes: RowChanges): Promise<void> {
    const entry = { sequence: 1, time: this.host.clock.now(), payload: layout.encode(changes) };
    await this.disk.makeDirectory(this.folder);
    const file = newSegmentFile(this.host, Number.parseInt((await this.waiting()).at(-1) ?? '0', 10) + 1);
    const pieces = [...frameLayout(file, layout), ...file.frame(entry)];
    await writeAtomically(this.host, join(this.folder, file.name), pieces);
  }

  /** Moves each waiting file into the journal exactly once. Calls must not overlap. */
  async moveInto(store: Store): Promise<void> {
    for (const name of await this.waiting()) {
      const path = join(this.folder, name);
      const { adopted, discarded } = store.manifest;
      if (name !== adopted && !discarded?.includes(name)) {
        const { layoutText, entries } = await readSegment(this.disk, path);
        if (layoutText === undefined || entries.length === 0) await store.markLoss(damageIn(`inbox/${name}`));
        else await store.adopt(name, Layout.parse(layoutText), entries[0].payload);
      }
      await this.remove([name]);
    }
  }

  async remove(names: readonly string[]): Promise<void> {
    for (const name of names) await this.disk.remove(join(this.folder, name));
    await this.disk.sync(this.folder);
  }
}
