import { checkCapabilities } from './check.ts';
import { Connection, type ReadLimits } from './connection.ts';
import type { MqttOptions } from './options.ts';
import { isShared } from './topics.ts';

const PROBE_MS = 2000;

/** Asks the broker under one spare client id and never with a clean start, so it leaves one empty session and erases none. */
export class Probe {
  private underWay: Promise<Connection | undefined> | undefined;
  private hasCheckedCapabilities: boolean = false;

  constructor(
    private readonly options: MqttOptions,
    private readonly limits: ReadLimits,
  ) {}

  async isBrokerUp(): Promise<boolean> {
    // Two probes at once would take the session from each other.
    this.underWay ??= this.connect(this.options.version).finally(() => {
      this.underWay = undefined;
    });
    return (await this.underWay) !== undefined;
  }

  /** For a pipeline on 3.1.1, since only on MQTT 5 does a broker say that it has no shared subscriptions. */
  async checkCapabilities(filters: readonly string[]): Promise<void> {
    if (this.hasCheckedCapabilities || this.options.version !== 4 || !filters.some(isShared)) return;
    const connection = await this.connect(5);
    checkCapabilities(connection?.connack, filters, this.options);
    this.hasCheckedCapabilities = connection !== undefined;
  }

  private async connect(version: MqttOptions['version']): Promise<Connection | undefined> {
    const options = { ...this.options, version, client_id: `${this.options.client_id}-probe` };
    const signal = AbortSignal.timeout(PROBE_MS);
    const connection = await Connection.resume(options, this.limits, 1, signal).catch(() => undefined);
    await connection?.close();
    return connection;
  }
}
