import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { PIPELINE_STATES, type PipelineStatus } from '../core/status.ts';

type MetricSpec = readonly [name: string, help: string, read: (status: PipelineStatus) => number];

const PREFIX = 'dh_bridge_';

const COUNTERS: readonly MetricSpec[] = [
  ['messages_total', 'Messages acknowledged to the broker.', (status): number => status.messages],
  ['rows_total', 'Rows that Deephaven has acknowledged.', (status): number => status.rows],
  ['deletes_total', 'Deletes that Deephaven has acknowledged.', (status): number => status.deletes],
  ['skipped_total', 'Messages that gave no row and were not bad.', (status): number => status.skipped],
  ['dead_letters_total', 'Messages set aside as dead letters.', (status): number => status.deadLetters],
  [
    'missing_values_total',
    'Unchanged values that became null, for lack of an earlier one.',
    (status): number => status.missingValues,
  ],
  ['restores_total', 'Times that the table had to be filled again.', (status): number => status.restores],
];

const GAUGES: readonly MetricSpec[] = [
  [
    'lag_messages',
    'Messages not yet acknowledged, with those in the broker.',
    (status): number => status.lag,
  ],
  [
    'oldest_unacknowledged_seconds',
    'Age of the oldest message that has arrived and is not acknowledged.',
    (status): number => status.oldestUnacknowledgedMs / 1000,
  ],
  [
    'restore_progress_ratio',
    'From 0 to 1 while restoring, and else 1.',
    (status): number => status.progress ?? 1,
  ],
  [
    'table_heap_bytes',
    "What the table is estimated to take of the server's heap.",
    (status): number => status.heapBytes,
  ],
  [
    'table_budget_ratio',
    "The table's part of the budget that all tables on the server share.",
    (status): number => status.budgetShare,
  ],
  [
    'ready',
    '1 while both the broker and Deephaven are connected, and the table has room.',
    (status): number => Number(status.ready),
  ],
  [
    'stalled',
    '1 while work waits and nothing moves, for no known reason.',
    (status): number => Number(status.stalled),
  ],
];

const ACKNOWLEDGE_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120];

/** Values are read when they are scraped, so they cost nothing in between. */
export class Metrics {
  private readonly registry: Registry = new Registry();
  private readonly acknowledgeTimes: Histogram = new Histogram({
    ...this.describe(`${PREFIX}acknowledge_seconds`, "From a batch's first message to its acknowledgement."),
    buckets: ACKNOWLEDGE_BUCKETS,
  });
  private readonly states: Gauge = new Gauge(
    this.describe(`${PREFIX}state`, "1 for the pipeline's state, and 0 for the others.", [
      'pipeline',
      'state',
    ]),
  );
  private readonly perPipeline: readonly (readonly [Counter | Gauge, MetricSpec[2]])[] = [
    ...COUNTERS.map(([name, help, read]) => [new Counter(this.describe(PREFIX + name, help)), read] as const),
    ...GAUGES.map(([name, help, read]) => [new Gauge(this.describe(PREFIX + name, help)), read] as const),
  ];
  // prom-client's own process metrics would wake an idle process a hundred times a second.
  private readonly cpu: Counter = new Counter(
    this.describe('process_cpu_seconds_total', 'CPU time used.', []),
  );
  private readonly memory: Gauge = new Gauge(
    this.describe('process_resident_memory_bytes', 'Resident memory.', []),
  );

  get contentType(): string {
    return this.registry.contentType;
  }

  acknowledged(pipeline: string, seconds: number): void {
    this.acknowledgeTimes.observe({ pipeline }, seconds);
  }

  scrape(statuses: readonly PipelineStatus[]): Promise<string> {
    for (const [metric, read] of this.perPipeline) {
      metric.reset();
      for (const status of statuses) metric.inc({ pipeline: status.pipeline }, read(status));
    }
    for (const { pipeline, state: current } of statuses) {
      for (const state of PIPELINE_STATES) this.states.set({ pipeline, state }, Number(state === current));
    }
    const { user, system } = process.cpuUsage();
    this.cpu.reset();
    this.cpu.inc((user + system) / 1e6);
    this.memory.set(process.memoryUsage.rss());
    return this.registry.metrics();
  }

  private describe(
    name: string,
    help: string,
    labelNames: string[] = ['pipeline'],
  ): { name: string; help: string; labelNames: string[]; registers: Registry[] } {
    return { name, help, labelNames, registers: [this.registry] };
  }
}
