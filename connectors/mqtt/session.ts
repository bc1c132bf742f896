import { join } from 'node:path';
import { describeError, type Intake, type Log, z } from '../../src/plugin.ts';
import { type Connection, RetainHandling } from './connection.ts';
import type { MqttOptions } from './options.ts';
import { readStateFile, writeStateFile } from './state-file.ts';
import { isShared } from './topics.ts';

export const QUEUE_LIMIT_WARNING =
  'An MQTT broker drops what exceeds its queue limit, and tells nobody. Mosquitto keeps 1,000 messages unless max_queued_messages is 0.';

const SHARED_WARNING =
  'Mosquitto forgets a shared subscription when it restarts, and drops what is published until a replica is back. With Mosquitto, only one replica with a plain subscription loses nothing.';

/** Nothing is published here. The subscription shows that a bridge has read the session, and lasts as long. */
const MARKER_FILTER = 'dh-bridge/session-marker';

const MARKER_WARNING = `The MQTT connection ended at the subscription to ${MARKER_FILTER}, so the bridge goes on without it. The broker's access rules may forbid that topic.`;

/** Some brokers hang up on a forbidden topic without a word, which looks like a network fault until it repeats. */
const HANG_UPS_TO_GIVE_UP = 3;

const record = z.object({
  format: z.literal(1),
  clientId: z.string(),
  broker: z.string(),
  qos: z.number(),
  filters: z.array(z.string()),
  marker: z.enum(['set', 'refused']).optional(),
});
type SessionRecord = z.output<typeof record>;

/** `absent` means that the session had no marker until now. */
type MarkerCheck = 'found' | 'absent' | 'refused';

/** Records the session's subscriptions, since MQTT has no way to list them or to learn that they were lost. */
export class MqttSession {
  /** Filters that have left the config, whose messages may still be queued. */
  readonly removed: Set<string> = new Set();
  private readonly file: string;
  private known: SessionRecord | undefined;
  /** An attempt that got no answer may have begun a new, empty session all the same. */
  private inDoubt: boolean = false;
  private markerEndsConnection: boolean = false;
  /** How many connections in a row have ended at the marker. */
  private hangUps: number = 0;
  /** This process began the session, and no connection has lasted long enough to subscribe. */
  private isUnused: boolean = false;

  constructor(
    private readonly options: MqttOptions,
    readonly filters: readonly string[],
    private readonly log: Log,
    directory: string,
  ) {
    this.file = join(directory, 'mqtt-session.json');
  }

  /** The filters that the broker has, as far as the file knows. */
  get held(): readonly string[] {
    return this.known?.filters ?? [];
  }

  /** Those that have delivered every message of QoS 1 since the last connection. */
  get unbroken(): readonly string[] {
    return this.inDoubt || this.known?.qos !== 1 ? [] : this.held;
  }

  async load(): Promise<void> {
    const stored = await readStateFile(this.file, record);
    this.known = stored?.clientId === this.options.client_id ? stored : undefined;
    for (const filter of this.held) if (!this.filters.includes(filter)) this.removed.add(filter);
  }

  doubt(): void {
    this.inDoubt = true;
  }

  /** Tells the pipeline what has become of the session, before any message is taken. True if it is a new one. */
  async report(connection: Connection, intake: Intake): Promise<boolean> {
    let isNew = !connection.connack?.sessionPresent;
    let check: MarkerCheck | undefined;
    if (!isNew && (!this.known || (this.inDoubt && this.known.marker === 'set'))) {
      check = await this.renewMarker(connection);
      if (check === 'found') this.inDoubt = false;
      if (check === 'absent' && this.known) isNew = true;
    }
    if (isNew) {
      await this.begin(connection, intake);
    } else if (!this.known) {
      // Without a marker, another client has prepared the session, and no rows can have come from it.
      await intake.reportSubscription({ name: this.name, state: check === 'absent' ? 'present' : 'resumed' });
    }
    if (!this.known?.marker) check ??= await this.renewMarker(connection);
    if (check) await this.save({ marker: check === 'refused' ? 'refused' : 'set' });
    return this.isUnused && this.held.length === 0;
  }

  /** Makes the broker's subscriptions equal to the config's. */
  async restore(
    connection: Connection,
    intake: Intake,
    subscribe: (filter: string) => Promise<void>,
  ): Promise<void> {
    const { filters, held } = this;
    // On 3.1.1 each SUBSCRIBE brings the retained messages again.
    const trusted = connection.version === 4 && !this.inDoubt && this.known?.qos === this.options.qos;
    // Mosquitto forgets shared subscriptions when it restarts, though it keeps their session.
    const missing = filters.filter((filter) => isShared(filter) || !(trusted && held.includes(filter)));
    if (filters.some((filter) => filter.startsWith('$share/'))) this.log.warn(SHARED_WARNING);
    await Promise.all(missing.map(subscribe));
    for (const filter of held.filter((old) => !filters.includes(old))) {
      await connection.unsubscribe(filter).catch((error: unknown) => {
        connection.ended.throwIfAborted();
        this.log.warn(`Could not unsubscribe from "${filter}": ${describeError(error)}`);
      });
    }
    this.inDoubt = this.isUnused = false;
    await this.save({ broker: this.options.url.label, qos: this.options.qos, filters: [...filters] });
    await intake.reportSubscription({ name: this.name, state: 'present' });
    this.log.info(`Subscribed to ${filters.join(', ')} at ${this.options.url.label}.`);
  }

  private get name(): string {
    return `the MQTT session "${this.options.client_id}" at ${this.options.url.label}`;
  }

  private async begin(connection: Connection, intake: Intake): Promise<void> {
    const { client_id, url, qos } = this.options;
    if (qos > 0) {
      if (this.known?.broker === url.label && this.held.length > 0) {
        // The file may be the only record that is left of the session.
        await intake.reportSubscription({ name: this.name, state: 'present' });
        this.log.warn(
          `The broker has lost ${this.name}. Turn on its persistence, and check its session expiry.`,
        );
      }
      await intake.reportSubscription({ name: this.name, state: 'missing' });
      this.log.info(`Began the MQTT session "${client_id}". ${QUEUE_LIMIT_WARNING}`);
    }
    await this.save({ filters: [], marker: undefined });
    this.isUnused = true;
    const granted = connection.connack?.properties?.sessionExpiryInterval;
    if (granted !== undefined && granted < this.options.session_expiry) {
      this.log.warn(`The MQTT broker drops the session once the bridge has been away for ${granted}s.`);
    }
  }

  /** Only the answer to an UNSUBSCRIBE tells whether a subscription existed, and only on MQTT 5. */
  private async renewMarker(connection: Connection): Promise<MarkerCheck | undefined> {
    if (connection.version === 4) return undefined;
    if (this.markerEndsConnection) return 'refused';
    const subscription = { qos: 0, rh: RetainHandling.Never } as const;
    try {
      const [existed] = await connection.readAhead(
        Promise.all([
          connection.unsubscribe(MARKER_FILTER),
          connection.subscribe(MARKER_FILTER, subscription),
        ]),
      );
      this.hangUps = 0;
      return existed ? 'found' : 'absent';
    } catch {
      if (connection.failure) this.hangUps++;
      this.markerEndsConnection = connection.wasForbidden || this.hangUps >= HANG_UPS_TO_GIVE_UP;
      if (this.markerEndsConnection) this.log.warn(MARKER_WARNING);
      connection.ended.throwIfAborted();
      return 'refused';
    }
  }

  private async save(changes: Partial<SessionRecord>): Promise<void> {
    const { client_id: clientId, url, qos } = this.options;
    const next: SessionRecord = {
      format: 1,
      clientId,
      broker: url.label,
      qos,
      filters: [],
      ...this.known,
      ...changes,
    };
    if (JSON.stringify(next) !== JSON.stringify(this.known)) await writeStateFile(this.file, next);
    this.known = next;
  }
}
