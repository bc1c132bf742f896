import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BridgeError, describeError, type Intake, type Log, z } from '../../src/plugin.ts';
import type { Connection } from './connection.ts';
import type { MqttOptions } from './options.ts';

export const QUEUE_LIMIT_WARNING =
  'An MQTT broker drops what exceeds its queue limit, and tells nobody. Mosquitto keeps 1,000 messages unless max_queued_messages is 0.';

const SHARED_WARNING =
  'Mosquitto forgets a shared subscription when it restarts, and drops what is published until a replica is back. With Mosquitto, only one replica with a plain subscription loses nothing.';

const record = z.object({
  format: z.literal(1),
  clientId: z.string(),
  broker: z.string(),
  qos: z.number(),
  filters: z.array(z.string()),
});
type SessionRecord = z.output<typeof record>;

/** What the broker should be keeping for us. A broker tells neither that it forgot, nor what it holds. */
export class Session {
  private readonly options: MqttOptions;
  private readonly log: Log;
  private readonly file: string;
  private known: SessionRecord | undefined;
  /** An attempt that got no answer may have begun a new, empty session all the same. */
  private inDoubt: boolean = false;

  constructor(options: MqttOptions, log: Log, directory: string) {
    this.options = options;
    this.log = log;
    this.file = join(directory, 'mqtt-session.json');
  }

  async load(): Promise<void> {
    if (this.known || !existsSync(this.file)) return;
    try {
      const stored = record.parse(JSON.parse(await readFile(this.file, 'utf8')));
      if (stored.clientId === this.options.client_id) this.known = stored;
    } catch (cause) {
      const message = `${this.file} is damaged or from a newer version. Delete it to subscribe afresh.`;
      throw new BridgeError('MQTT_SESSION_FILE', message, { retry: false, cause });
    }
  }

  doubt(): void {
    this.inDoubt = true;
  }

  /** Reports a session that is gone, and makes the broker's subscriptions equal to `filters`. */
  async restore(connection: Connection, filters: readonly string[], intake: Intake): Promise<void> {
    if (!connection.greeting?.sessionPresent) await this.begin(connection, intake);
    const held = this.known?.filters ?? [];
    // On 3.1.1 each SUBSCRIBE brings the retained messages again.
    const trusted = connection.version === 4 && !this.inDoubt && this.known?.qos === this.options.qos;
    // Mosquitto forgets shared subscriptions when it restarts, though it keeps their session.
    const isShared = (filter: string): boolean => filter.startsWith('$share/');
    const missing = filters.filter((filter) => isShared(filter) || !(trusted && held.includes(filter)));
    if (filters.some(isShared)) this.log.warn(SHARED_WARNING);
    await Promise.all(missing.map((filter) => connection.subscribe(filter)));
    for (const filter of held.filter((old) => !filters.includes(old))) {
      await connection.unsubscribe(filter).catch((error: unknown) => {
        connection.ended.throwIfAborted();
        this.log.warn(`Could not unsubscribe from "${filter}": ${describeError(error)}`);
      });
    }
    this.inDoubt = false;
    await this.save(filters);
    this.log.info(`Subscribed to ${filters.join(', ')} at ${this.options.url.label}.`);
  }

  private async begin(connection: Connection, intake: Intake): Promise<void> {
    const { client_id, url, qos } = this.options;
    if (qos > 0 && this.known?.broker === url.label && this.known.filters.length > 0) {
      intake.reportLoss(
        `The MQTT broker at ${url.label} has lost the session "${client_id}" and the messages kept in it. Turn on its persistence, and check its session expiry.`,
      );
    }
    await this.save([]);
    if (qos > 0) this.log.info(`Began the MQTT session "${client_id}". ${QUEUE_LIMIT_WARNING}`);
    const granted = connection.greeting?.properties?.sessionExpiryInterval;
    if (granted !== undefined && granted < this.options.session_expiry) {
      this.log.warn(`The MQTT broker drops the session once the bridge has been away for ${granted}s.`);
    }
  }

  private async save(filters: readonly string[]): Promise<void> {
    const { client_id: clientId, url, qos } = this.options;
    const before = JSON.stringify(this.known);
    this.known = { format: 1, clientId, broker: url.label, qos, filters: [...filters] };
    const text = JSON.stringify(this.known);
    if (text === before) return;
    await mkdir(dirname(this.file), { recursive: true, mode: 0o700 });
    const draft = `${this.file}.${process.pid}`;
    await writeFile(draft, text, { flush: true });
    await rename(draft, this.file);
  }
}
