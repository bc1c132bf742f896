// A Debezium truncate has no key, and is sent to one partition of one topic. It may empty the table only where that
// deletes all rows from before it, and no other.
import { BadMessage } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { Kind } from '../core/slots.ts';
import type { MappedField } from './field.ts';
import { pathText } from './path.ts';
import { ReadStage } from './path-resolver.ts';
import { isFixedByConfig, isInTopic, SourceNames } from './source-table.ts';
import type { MappingSpec } from './spec.ts';
import { keepsTopicsApart } from './tombstones.ts';

const ROWS_STAY = 'the source table was truncated, but its rows stay, because';
const ADD_VERSION = 'from envelope.source.lsn or envelope.ts_ns';
const NAME_SOURCE =
  "nothing tells them from other source tables' rows; set envelope.source.table and envelope.source.schema (or db, where there is no schema) in where, or add columns from them to table.keys";

/** Why a table may hold other rows than a truncate should have left, each with the way out. */
export const TRUNCATE_PROBLEMS = {
  partitions: `${ROWS_STAY} nothing orders a truncate among several partitions; add a column ${ADD_VERSION}, name it in table.version, and run dh-bridge reset`,
  topics: `${ROWS_STAY} nothing tells them from other topics' rows; add a column from topic to table.keys, and run dh-bridge reset`,
  queue: `${ROWS_STAY} nothing tells them from other topics' rows; add a column from topic to table.keys, delete the journal's folder, run dh-bridge reset, and have Debezium take a new snapshot`,
  shared: `${ROWS_STAY} ${NAME_SOURCE}, and run dh-bridge reset`,
  sharedQueue: `${ROWS_STAY} ${NAME_SOURCE}, delete the journal's folder, run dh-bridge reset, and have Debezium take a new snapshot`,
  routed: `${ROWS_STAY} several source tables share the partitions of its topic; give each a topic of its own, and have Debezium take a new snapshot into a new table`,
  tie: `the source table was truncated, and the versions of some rows do not tell whether they came before that; take table.version ${ADD_VERSION}, and run dh-bridge reset`,
} as const;
export type TruncateProblem = keyof typeof TRUNCATE_PROBLEMS;

const NOT_KEYED =
  'the source table was truncated, but only a keyed table can lose rows; skip truncates with where: { envelope.op: { not: t } }';
const TOO_LATE = 'a replayed truncate would delete rows that came after it; discard this letter';
/** The key field by which Debezium's topic router tells the tables in one topic apart. */
const ROUTED_TABLE = '__dbz__physicalTableIdentifier';

/** The problem that a dead letter's reason stands for, if any. */
export function truncateProblemIn({ reason }: { readonly reason: string }): TruncateProblem | undefined {
  return (Object.keys(TRUNCATE_PROBLEMS) as TruncateProblem[]).find((problem) =>
    reason.endsWith(TRUNCATE_PROBLEMS[problem]),
  );
}

export class TruncateCheck {
  /** The version, if it can order the events of different partitions. */
  private readonly version: MappedField | undefined;
  private readonly keyPaths: readonly string[];
  private firstTopic: string | undefined = undefined;
  private hasSeveralTopics: boolean;
  private sourceNames: SourceNames | undefined = undefined;

  constructor(
    private readonly spec: MappingSpec,
    fields: readonly MappedField[],
  ) {
    const { partitionCounts, topicPatterns = [], captures } = spec;
    this.version = fields.find(
      ({ isVersion, paths }) =>
        isVersion && paths.every((path) => path.root === 'envelope' || pathText(path) === 'meta.timestamp'),
    );
    this.keyPaths = fields.flatMap(({ isKey, paths }) => (isKey ? paths.map(pathText) : []));
    this.hasSeveralTopics =
      (partitionCounts?.size ?? topicPatterns.length) > 1 ||
      captures.length > 0 ||
      topicPatterns.flat().some((level) => level === '+' || level === '#');
  }

  /** A queue's config need not show what is routed to it. */
  noteTopic(topic: string): void {
    this.firstTopic ??= topic;
    if (topic !== this.firstTopic) this.hasSeveralTopics = true;
  }

  /** Judges the truncate that the paths are bound to. */
  refusal(message: Message, record: number): BadMessage | undefined {
    if (this.spec.table.kind !== 'keyed') return new BadMessage(NOT_KEYED);
    if (this.spec.isReplay) return new BadMessage(TOO_LATE);
    const problem = this.problem(message, record);
    return problem && new BadMessage(TRUNCATE_PROBLEMS[problem]);
  }

  private problem(message: Message, record: number): TruncateProblem | undefined {
    const { spec, keyPaths } = this;
    const { partitionCounts } = spec;
    if (keyPaths.some((path) => path.includes(ROUTED_TABLE))) return 'routed';
    // Another consumer group may copy its own topic into the table, which this pipeline's `where` does not keep out.
    const isApart = partitionCounts ? keyPaths.includes('topic') : keepsTopicsApart(spec);
    if (this.hasSeveralTopics && !isApart) return partitionCounts ? 'topics' : 'queue';
    if (this.mayShareScope(message, record)) return partitionCounts ? 'shared' : 'sharedQueue';
    if (partitionCounts === undefined || partitionCounts.get(message.topic) === 1) return undefined;
    // A log's progress has room for the truncate of one source table.
    if (!keyPaths.includes('topic') && keyPaths.some((path) => path.startsWith('envelope.source.')))
      return 'routed';
    const version = this.version?.firstPresent(ReadStage.Record);
    return version && version.ref.kind > Kind.Null ? undefined : 'partitions';
  }

  /** Goes by names and not by the events so far, which a restart would forget. */
  private mayShareScope(message: Message, record: number): boolean {
    const { spec } = this;
    // A queue may have had other routing keys before this connection.
    const hasOneTopic =
      message.partition !== undefined || spec.topicPatterns !== undefined || keepsTopicsApart(spec);
    this.sourceNames ??= new SourceNames(spec);
    const names = this.sourceNames.read(message, record);
    return !names.every(
      (name) => isFixedByConfig(spec, name) || (hasOneTopic && isInTopic(message.topic, name)),
    );
  }
}
