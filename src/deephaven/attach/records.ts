import { z } from 'zod';
import type { Checkpoints } from '../checkpoints.ts';
import type { Deephaven } from '../client.ts';
import { isAliasOf, newVariable } from './names.ts';

const ownVariable = z.string().regex(/^_bridge_[\w$]+$/);
const noteSchema = z.object({
  /** A variable that is bound to the table itself. */
  anchor: ownVariable,
  startedEmpty: z.boolean(),
  /** A blink table's running aggregations, by the prefix of their position columns. */
  offsets: z.array(z.object({ prefix: z.string(), variable: ownVariable })),
});

/** One life of a table, from the end of its setup until its rows may be gone. */
export interface Incarnation extends Readonly<z.output<typeof noteSchema>> {
  readonly id: string;
}

const INCARNATION = '#incarnation';

/** What all bridges know of one table: its incarnation, and the aliases that hold on to it. */
export class TableRecords {
  readonly client: Deephaven;
  readonly checkpoints: Checkpoints;
  readonly table: string;
  /** Apart from the pipeline's checkpoints, which are filed under the table's plain name. */
  private readonly file: string;

  constructor(client: Deephaven, checkpoints: Checkpoints, table: string) {
    this.client = client;
    this.checkpoints = checkpoints;
    this.table = table;
    this.file = `#${table}`;
  }

  async incarnation(): Promise<Incarnation | undefined> {
    const record = (await this.checkpoints.read(this.file)).get(INCARNATION);
    return record && { id: record.incarnation, ...noteSchema.parse(JSON.parse(record.note)) };
  }

  /** Resolves once every process can read it. */
  async record({ id, ...note }: Incarnation): Promise<void> {
    const record = { stream: INCARNATION, incarnation: id, position: Date.now(), note: JSON.stringify(note) };
    await this.checkpoints.write(this.file, [record]);
    await this.checkpoints.barrier(this.table);
  }

  async newAlias({ id, anchor }: Incarnation): Promise<string> {
    const alias = newVariable('alias', this.table);
    // Noted first, so that the alias of a process that dies can still be found.
    await this.checkpoints.write(this.file, [
      { stream: alias, incarnation: id, position: Date.now(), note: anchor },
    ]);
    await this.client.scope.bind(alias, anchor);
    return alias;
  }

  async retireAliases(aliases: readonly string[]): Promise<void> {
    await this.client.unbind(aliases);
    await this.checkpoints.delete(this.file, aliases);
  }

  /** Stops every write to the table. The anchor goes first, so that a fenced writer can tell why it was. */
  async fence({ anchor }: Incarnation): Promise<void> {
    await this.client.unbind([anchor]);
    await this.checkpoints.barrier(this.table);
    const noted = [...(await this.checkpoints.read(this.file)).values()];
    const aliases = noted.filter(({ stream, note }) => note === anchor && isAliasOf(this.table, stream));
    await this.retireAliases(aliases.map(({ stream }) => stream));
  }

  /** Lets go of the table altogether. */
  async end(incarnation: Incarnation): Promise<void> {
    await this.fence(incarnation);
    for (const { variable } of incarnation.offsets) await this.client.unbind([variable]);
  }
}
