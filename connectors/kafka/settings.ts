import type { Log, LogId, Position, SourceContext } from '../../src/plugin.ts';
import { Cluster } from './client/cluster.ts';
import type { LinkSettings } from './client/link.ts';
import { earliestOffsets, endOffsets, offsetsAt } from './client/offsets.ts';
import { saslFor } from './client/sasl.ts';
import type { FetchSettings } from './fetch/fetcher.ts';
import type { KafkaOptions } from './options.ts';

/** What follows from a source's options, for running, peeking and inspecting alike. */
export class KafkaSettings {
  readonly singleReader: boolean;
  readonly log: Log;
  readonly fetching: FetchSettings;
  private readonly linking: LinkSettings;
  /** A duration ago counts from here, so that every partition begins at the same time. */
  private readonly start: 'earliest' | 'latest' | number;

  constructor(
    readonly options: KafkaOptions,
    { tableKind, singleReader, bufferBytes, log }: SourceContext,
  ) {
    this.singleReader = singleReader;
    this.log = log;
    this.fetching = { bufferBytes, maxBatchBytes: options.max_batch_bytes };
    this.linking = {
      clientId: options.client_id,
      tls: options.tls,
      sasl: options.sasl && saslFor(options.sasl),
      requestTimeoutMs: options.request_timeout,
      log,
    };
    const start = options.start ?? (tableKind === 'blink' ? 'latest' : 'earliest');
    if (typeof start === 'string') this.start = start;
    else this.start = 'at' in start ? start.at : Date.now() - start.ago;
  }

  /** Connects only when it is first used. */
  newCluster(): Cluster {
    return new Cluster(this.options.brokers, this.linking);
  }

  /** Where each log begins and ends, and where a new pipeline would start in it. */
  async bounds(
    cluster: Cluster,
    logs: readonly LogId[],
  ): Promise<{ earliest: Position; start: Position; end: Position }[]> {
    // In this order no start lies past its end.
    const earliest = await earliestOffsets(cluster, logs);
    const timed = typeof this.start === 'number' ? await offsetsAt(cluster, logs, this.start) : undefined;
    const ends = await endOffsets(cluster, logs);
    const starts = timed ?? (this.start === 'latest' ? ends : earliest);
    return logs.map((_, index) => ({ earliest: earliest[index], start: starts[index], end: ends[index] }));
  }
}
