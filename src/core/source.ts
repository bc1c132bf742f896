import type { ZodType } from 'zod';
import type { Log } from './log.ts';
import type { Message, Position } from './message.ts';
import type { TableKind } from './types.ts';

/** A value of `source.type`. Sources move bytes and know nothing of tables. */
export interface SourceType<Options = unknown> {
  readonly type: string;
  /** Validates the `source` block, less its `type`. */
  readonly options: ZodType<Options>;
  /** Must not connect. A BridgeError thrown here is reported as a mistake in the config. */
  create(options: Options, context: SourceContext): Source;
  /** For `init`: the options, as a user would write them, for an address of this broker. */
  optionsFromUrl?(url: string, pipeline: string): Record<string, unknown> | undefined;
}

export interface SourceContext {
  /** A keyed table needs its messages in order, so from a queue it allows one active consumer. */
  readonly tableKind: TableKind;
  /** The table compares or merges a key's rows across logs, so one replica must read them all. */
  readonly singleReader: boolean;
  /** How many unacknowledged messages keep the pipeline busy. */
  readonly windowMessages: number;
  /** The most that those may take. The pipeline asks for a pause earlier while others need the memory. */
  readonly windowBytes?: number;
  /** The source's share of the memory budget, for buffers of its own. */
  readonly bufferBytes: number;
  /** `limits.message_size`. A source need not read a larger message into memory. */
  readonly maxMessageBytes?: number;
  /** A folder for whatever the source must remember. It may not exist yet. */
  readonly stateDirectory: string;
  readonly log: Log;
}

export interface Source {
  /** What two pipelines must not share, in words: `Kafka group "orders" on localhost:9092`. */
  readonly claims?: readonly string[];
  /** The names that `topic.<capture>` may use. */
  readonly captures?: readonly string[];
  /** The levels of each pattern, such as `plant`, `{site}`, `+` or `#`, where an empty payload is a tombstone. */
  readonly topicPatterns?: readonly (readonly string[])[];
  /** What a message on this topic would capture, for `preview --input`. Undefined if it would not arrive. */
  capturesOf?(topic: string): Readonly<Record<string, string>> | undefined;
  /** The topics that are known by name, which lead to their subjects in a schema registry. */
  readonly topics?: readonly string[];
  /** Set by sources that call `assign`. `Kafka` gives KafkaTopic, KafkaPartition and KafkaOffset. */
  readonly positionColumnPrefix?: string;
  /** Why these options can lose messages, if they can. */
  readonly caveat?: string;
  /** The messages that can be lost whatever the options: `messages published at QoS 0`. */
  readonly unguaranteed?: string;
  /** Loads the broker's library while the bridge waits for Deephaven. `run` may come first, and a failure is ignored. */
  preload?(): Promise<unknown>;
  /**
   * Runs one connection. On abort it stops reading, awaits `close('drain')`, disconnects and resolves.
   * When the connection fails it closes its stream and rejects; the runtime backs off and calls again.
   */
  run(intake: Intake, signal: AbortSignal): Promise<void>;
  /** Shows messages without consuming them, for `init` and `preview`. They may be kept. */
  peek?(signal: AbortSignal): AsyncIterable<Message>;
  /** Checks credentials and topics without changing anything, for `validate --connect`. */
  inspect?(signal: AbortSignal): Promise<Inspection>;
}

export interface Inspection {
  /** Messages waiting, where the broker tells. */
  readonly backlog?: number;
  readonly warnings?: readonly string[];
}

/** A source's way into its pipeline. One queue or one assignment is open at a time. */
export interface Intake {
  /** For a broker that forgets what was acknowledged. Its rows are journalled. */
  open(spec: QueueSpec): QueueStream;
  /** For replayable logs. The runtime decides where each is read from. */
  assign(spec: AssignmentSpec): Assignment;
  /** Resolves once messages are taken again. That can take as long as an outage, so keep heartbeats going. */
  room(): Promise<void>;
  /** Says which server and table this process writes to now. Replicas exchange it as `AssignmentSpec.peers`. */
  memberMetadata(): string;
  /** Reports that the broker dropped messages, which makes the pipeline `incomplete`. */
  reportLoss(reason: string): void;
  /** Shows the pipeline as `paused` and not ready while other messages still flow. Undefined ends that. */
  reportOutage(reason: string | undefined): void;
  /**
   * Tells whether the broker has the queue or session that keeps messages for this pipeline. The runtime
   * remembers those that it has heard of, and so notices a loss. Await it before creating or consuming.
   */
  reportSubscription(subscription: SubscriptionReport): Promise<void>;
}

export interface SubscriptionReport {
  /** The same from run to run, and readable in a sentence: `the queue "orders"`. */
  readonly name: string;
  /**
   * `missing` is a loss if the subscription was ever `present`; report `present` once it has been created.
   * `resumed` is `present`, with proof that an earlier run consumed from it. That is a loss if its rows are gone.
   */
  readonly state: 'missing' | 'present' | 'resumed';
}

/**
 * `drain` writes and acknowledges what was taken. `lost` drops what has not been sent, for another
 * consumer has it by now. Either way nothing is acknowledged after the promise resolves; it never rejects.
 * A `lost` may follow a `drain` that is taking too long, and ends it.
 */
export type CloseMode = 'drain' | 'lost';

export interface QueueSpec {
  /** Names the stream in logs and dead letters. */
  readonly name: string;
  /** How many unacknowledged messages the broker allows. Rows are written before it fills. */
  readonly window?: number;
  /** Called in order, once every message up to and including `through` is safe. */
  acknowledge(through: Position): void | Promise<void>;
  /** Makes a round trip to the broker, and rejects if another consumer may have these messages by now. */
  confirm?(): Promise<void>;
}

export interface QueueStream {
  /** Always takes and keeps the message. False asks the source to pause until `room()`. */
  push(message: Message): boolean;
  /** Writes what has been pushed without waiting for `batch.interval`. */
  flush(): void;
  /** Tells how many messages still wait in the broker. */
  reportBacklog(messages: number): void;
  close(how: CloseMode): Promise<void>;
}

export interface LogId {
  readonly topic: string;
  readonly partition: number;
}

/** What a broker stores for a log. */
export interface Commit {
  /** The first position that is not yet safe. */
  readonly next: Position;
  /** The runtime's own text, of up to 1,000 characters. Empty when someone else committed. */
  readonly note: string;
}

export interface LogState {
  readonly earliest: Position;
  /** How far the log can be read now. */
  readonly end: Position;
  /** The position that the next new message will get, where an open transaction holds `end` back. */
  readonly highWatermark?: Position;
  /**
   * Names the log's present history, for `divergences`. All that this assignment offers must belong to it,
   * so when it changes, drain and assign again.
   */
  readonly leaderEpoch?: string;
  /** Where the source's options say that a new pipeline begins. */
  readonly start: Position;
  readonly committed: Commit | undefined;
  /** Changes when the topic is deleted and created again. Empty if the broker does not tell. */
  readonly identity: string;
}

/** Every array here is in the order of `logs`, which may be empty. */
export interface AssignmentSpec {
  readonly logs: readonly LogId[];
  /** The name under which the broker keeps the commits. Only one group may copy a topic into a table. */
  readonly group?: string;
  /** The number of logs in each topic that the group reads, with those of other members. */
  readonly partitionCounts?: ReadonlyMap<string, number>;
  /** The `memberMetadata()` that each member of the group gave when it joined. */
  readonly peers: readonly string[];
  /** Asks the broker afresh. Must reject once the logs may belong to another member. */
  describe(): Promise<LogState[]>;
  /**
   * For each earlier `leaderEpoch`, the position from which the log may differ from what it held then.
   * Undefined where none was given, or the epoch is still the same.
   */
  divergences?(leaderEpochs: readonly (string | undefined)[]): Promise<(Position | undefined)[]>;
  /** The first positions at or after a time, or the ends. */
  positionsAt(epochMs: number): Promise<Position[]>;
  /** How many milliseconds each compacted log keeps a message with no value. Undefined where it is not compacted. */
  tombstoneRetentions?(): Promise<(number | undefined)[]>;
  /** Skips undefined entries. Must reject once the logs may belong to another member. */
  commit(commits: readonly (Commit | undefined)[]): Promise<void>;
}

export interface Assignment {
  /** In the order of `logs`. Their `next` has a meaning once `room()` has resolved. */
  readonly streams: readonly LogStream[];
  /** When a log no longer holds `next`, drain and assign again: the runtime then reports the gap. */
  close(how: CloseMode): Promise<void>;
}

export interface LogStream {
  /**
   * Where to read. Taking a message moves it on. After a fault the runtime moves it elsewhere,
   * so compare it with what you expect after every `await`.
   */
  readonly next: Position;
  /** The message may be a reused view. False means not taken: await `room()` and go on from `next`. */
  offer(message: Message): boolean;
  /**
   * Offers `messages` from `first` up to `end`, which is several times quicker than one by one. They may be views that
   * are reused after the call. Gives the index of the first that was not taken, where anything but `end` is as a false.
   */
  offerAll(messages: readonly Message[], first: number, end: number): number;
  /** Makes a dead letter of bytes that the source cannot open. False means the same as for `offer`. */
  reject(message: Message, reason: string): boolean;
  /** Passes control, aborted or compacted records before `next`. False means the same as for `offer`. */
  advance(next: Position): boolean;
  /** Tells where the log ends now, which gives the lag. */
  reportEnd(end: Position): void;
}
