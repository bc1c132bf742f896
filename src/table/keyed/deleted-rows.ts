import type { ColumnHeader } from '../header.ts';
import { Rows } from '../rows.ts';

/** A generation is closed at this size, and the one before it is dropped. */
const GENERATION_BYTES: number = 32 * 2 ** 20;
/** About what a map's entry takes besides its text. */
const ENTRY_BYTES = 64;

interface Generation {
  readonly rows: Rows;
  readonly rowOf: Map<string, number>;
  idBytes: number;
}

/** Holds the values of the latest rows that left their key and have not yet arrived at their new one. */
export class DeletedRows {
  private generations: Generation[] = [];

  constructor(private readonly headers: readonly ColumnHeader[]) {}

  /** `append` adds the row's values to the rows that it is given. */
  put(id: string, append: (rows: Rows) => void): void {
    let [newest] = this.generations;
    if (!newest || newest.rows.byteLength + newest.idBytes > GENERATION_BYTES) {
      newest = { rows: new Rows(this.headers), rowOf: new Map(), idBytes: 0 };
      this.generations = [newest, ...this.generations.slice(0, 1)];
    }
    if (newest.rowOf.size === 0) {
      newest.rows.clear();
      newest.idBytes = 0;
    }
    newest.rowOf.set(id, newest.rows.length);
    newest.idBytes += ENTRY_BYTES + id.length;
    append(newest.rows);
  }

  take(id: string): { readonly rows: Rows; readonly row: number } | undefined {
    for (const { rows, rowOf } of this.generations) {
      const row = rowOf.get(id);
      if (row === undefined) continue;
      rowOf.delete(id);
      return { rows, row };
    }
    return undefined;
  }
}
