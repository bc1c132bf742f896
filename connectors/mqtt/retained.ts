import { join } from 'node:path';
import { crc32 } from '@node-rs/crc32';
import { describeError, type Position, type SourceContext, z } from '../../src/plugin.ts';
import type { Connection, Publish } from './connection.ts';
import { readStateFile, writeStateFile } from './state-file.ts';
import { filterMatches } from './topics.ts';

const MOST_TOPICS = 100_000;
const SAVE_DELAY_MS = 200;
/** A large file is written less often. */
const SAVE_DELAY_MS_PER_TOPIC = 0.05;

const record = z.object({
  format: z.literal(1),
  clientId: z.string(),
  /** The protocol version under which the session's new messages are known to keep their retain flag. */
  flaggedIn: z.number().optional(),
  checksums: z.array(z.tuple([z.string(), z.number()])),
});

interface Unwritten {
  readonly payload: Buffer | string;
  readonly position: Position;
}

/**
 * Remembers the retained message that a keyed table last got from each topic. A SUBSCRIBE brings it again, and
 * would put it over what came later: a message that was not retained, or one on another topic of the same row.
 */
export class RetainedFilter {
  /** Whether new messages keep their retain flag. If not, any of them may be the one that the broker retains. */
  isFlagged: boolean;
  private readonly checksums: Map<string, number>;
  private readonly unwritten: Map<string, Unwritten> = new Map();
  /** While the answers to a SUBSCRIBE may come: how many flagged messages each topic has had. */
  private answers: Map<string, number> | undefined;
  private hasAllAnswers: boolean = false;
  private asked: readonly string[] = [];
  private unbroken: readonly string[] = [];
  private saveTimer: NodeJS.Timeout | undefined;
  private saving: Promise<void> = Promise.resolve();

  static async open(
    connection: Connection,
    clientId: string,
    isNew: boolean,
    context: SourceContext,
  ): Promise<RetainedFilter> {
    const file = join(context.stateDirectory, 'mqtt-retained.json');
    const stored = await readStateFile(file, record);
    const own = stored?.clientId === clientId ? stored : undefined;
    const filter = new RetainedFilter(own, clientId, connection.version, file, context);
    // Mosquitto 2.0 applies Retain As Published only to a subscription that it does not have yet.
    if (isNew) {
      filter.isFlagged = connection.version === 5;
      await filter.save();
    }
    return filter;
  }

  private constructor(
    stored: z.output<typeof record> | undefined,
    private readonly clientId: string,
    private readonly version: 4 | 5,
    private readonly file: string,
    private readonly context: SourceContext,
  ) {
    this.isFlagged = stored?.flaggedIn === version;
    this.checksums = new Map(stored?.checksums);
  }

  get answeredTopics(): number {
    return this.answers?.size ?? 0;
  }

  /** Call it before subscribing. The `unbroken` filters have delivered every message of QoS 1 by now. */
  expectAnswers(filters: readonly string[], unbroken: readonly string[] = []): void {
    if (filters.length === 0) return;
    this.answers ??= new Map();
    this.asked = [...new Set([...this.asked, ...filters])];
    this.unbroken = unbroken;
  }

  endAnswers(): void {
    this.answers = undefined;
    this.hasAllAnswers = true;
  }

  /** For a message with the retain flag. */
  isRepeat({ topic, payload, omission, qos }: Publish): boolean {
    if (this.hasAllAnswers) this.isFlagged = true;
    const matches = (filter: string): boolean => filterMatches(filter, topic);
    const earlier = this.answers?.get(topic) ?? 0;
    // New messages that keep their flag count too, and ever new topics would make the wait for answers endless.
    if (earlier > 0 || !this.isFlagged || this.answeredTopics < MOST_TOPICS)
      this.answers?.set(topic, earlier + 1);
    const isAnswer = this.answers !== undefined && earlier < this.asked.filter(matches).length;
    if (this.isFlagged && !isAnswer) return false;
    if (!this.isFlagged && isAnswer && qos === 1 && this.unbroken.some(matches)) return true;
    const last = this.unwritten.get(topic);
    return crc32(omission?.reason ?? payload) === (last ? crc32(last.payload) : this.checksums.get(topic));
  }

  /** For each message that goes to the table. */
  note({ topic, payload, omission, retain }: Publish, position: Position): void {
    if (retain || !this.isFlagged)
      this.unwritten.set(topic, { payload: omission?.reason ?? payload, position });
  }

  /** Only what the table has is remembered, since the rest may yet be dropped. */
  settle(through: Position): void {
    if (this.unwritten.size === 0) return;
    const { checksums } = this;
    for (const [topic, { payload, position }] of this.unwritten) {
      // Until its last message is written, it is unknown which of them the table has.
      if (position > through || payload.length === 0) checksums.delete(topic);
      else if (checksums.size < MOST_TOPICS || checksums.has(topic)) checksums.set(topic, crc32(payload));
      if (position <= through) this.unwritten.delete(topic);
    }
    const delay = SAVE_DELAY_MS + checksums.size * SAVE_DELAY_MS_PER_TOPIC;
    this.saveTimer ??= setTimeout(() => void this.save(), delay);
  }

  close(): Promise<void> {
    return this.saveTimer ? this.save() : this.saving;
  }

  private save(): Promise<void> {
    clearTimeout(this.saveTimer);
    this.saveTimer = undefined;
    this.saving = this.saving
      .then(() => {
        const flaggedIn = this.isFlagged ? this.version : undefined;
        return writeStateFile(this.file, {
          format: 1,
          clientId: this.clientId,
          flaggedIn,
          checksums: [...this.checksums],
        });
      })
      .catch((error: unknown) =>
        this.context.log.warn(`Could not write ${this.file}: ${describeError(error)}`),
      );
    return this.saving;
  }
}
