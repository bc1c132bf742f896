import { dirname, join } from 'node:path';
import { z } from 'zod';
import { BridgeError, hasCode } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { Host } from '../state/disk.ts';
import { readJsonFile, writeJsonFile } from '../state/json-file.ts';
import { logProgressSchema } from './log-progress.ts';

const FORMAT_VERSION = 1;

const versionSchema = z.object({ version: z.number() });
const contentSchema = z.object({
  /** The consumer group that `logs` belong to. */
  group: z.string().optional(),
  /** By `topic/partition`, for all replicas' logs. */
  logs: z.record(z.string(), logProgressSchema).default({}),
  /** The queues and sessions that have fed the table, each with the table epoch in which it first did. */
  subscriptions: z.record(z.string(), z.string()).default({}),
  /** The id of the journal beside this file, which a replay cannot open while the bridge runs. */
  journal: z.string().optional(),
});
export type LocalContent = Readonly<z.output<typeof contentSchema>>;

/** What a pipeline remembers in `state_dir`, for when both the server and the broker have forgotten it. */
export class LocalState {
  private readonly path: string;

  constructor(
    private readonly host: Host,
    journalDirectory: string,
    private readonly log: Log,
  ) {
    this.path = join(dirname(journalDirectory), 'progress.json');
  }

  /** A damaged file counts as lost, since the server and the broker hold the same. */
  async read(): Promise<LocalContent> {
    const stored = await readJsonFile(this.host, this.path).catch((error: unknown) =>
      hasCode(error, 'STATE_DAMAGED') ? null : Promise.reject(error),
    );
    const version = versionSchema.safeParse(stored).data?.version;
    if (version !== undefined && version !== FORMAT_VERSION) {
      const message = `${this.path} has format version ${version}; upgrade deephaven-bridge`;
      throw new BridgeError('STATE_VERSION', message, { retry: false });
    }
    const content = version === undefined ? undefined : contentSchema.safeParse(stored).data;
    if (!content && stored !== undefined)
      this.log.warn(`${this.path} is damaged, and will be written afresh`);
    return content ?? { logs: {}, subscriptions: {} };
  }

  /** On disk when it resolves. */
  async update(
    change: (content: LocalContent) => Partial<LocalContent> | Promise<Partial<LocalContent>>,
  ): Promise<void> {
    const before = await this.read();
    const after = { ...before, ...(await change(before)) };
    if (JSON.stringify(after) !== JSON.stringify(before))
      await writeJsonFile(this.host, this.path, { version: FORMAT_VERSION, ...after });
  }
}
