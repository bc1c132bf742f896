import { join } from 'node:path';
import type { CloseMode, Inspection, Intake, Message, Source, SourceContext } from '../../src/plugin.ts';
import { SampleBuffer } from '../common/sample-buffer.ts';
import { TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import { whenAborted } from '../common/waiting.ts';
import { checkCapabilities, checkTopics } from './check.ts';
import { Connection, type ReadLimits } from './connection.ts';
import { MqttConsumer } from './consumer.ts';
import { connectionLost, SESSION_TAKEN, suspectedTakeover } from './errors.ts';
import { MqttMessage } from './message.ts';
import { MAX_WINDOW, type MqttOptions, type RetainedPolicy } from './options.ts';
import { type Omission, PayloadFile, requireRoom } from './payload-file.ts';
import { Probe } from './probe.ts';
import { RetainedFilter } from './retained.ts';
import { MqttSession, QUEUE_LIMIT_WARNING } from './session.ts';
import { subscribe } from './subscribe.ts';
import {
  isShared,
  namedQueuePatterns,
  parseTopic,
  subscriptionOf,
  type Topic,
  widestTopics,
} from './topics.ts';

/** A message up to this size is read even under a lower limit, so that its dead letter can be replayed. */
const ALWAYS_READ_BYTES = 16 * 2 ** 20;

export class MqttSource implements Source {
  readonly claims: readonly string[];
  readonly captures: readonly string[];
  readonly topicPatterns: readonly (readonly string[])[];
  readonly caveat: string | undefined;
  readonly unguaranteed: string = 'messages published at QoS 0';
  private readonly subscribed: readonly Topic[];
  /** `subscribed`, as the broker is asked for them. */
  private readonly filters: readonly string[];
  private readonly policy: RetainedPolicy;
  private readonly limits: ReadLimits;
  private readonly probe: Probe;
  private readonly matcher: TopicMatcher;
  private readonly session: MqttSession;
  /** The payload that the last connection left with the broker. */
  private unkept: Omission | undefined;

  constructor(
    private readonly options: MqttOptions,
    private readonly context: SourceContext,
  ) {
    this.subscribed = widestTopics(options.topics);
    this.filters = this.subscribed.map(subscriptionOf);
    checkTopics(this.subscribed, context.tableKind);
    this.policy = options.retained ?? (context.tableKind === 'keyed' ? 'always' : 'once');
    this.limits = {
      bufferBytes: context.bufferBytes,
      payloadBytes: Math.max(context.maxMessageBytes ?? 0, ALWAYS_READ_BYTES),
      openFile: (_topic, bytes): PayloadFile => new PayloadFile(bytes),
    };
    this.probe = new Probe(options, this.limits);
    this.matcher = new TopicMatcher(
      [...options.topics.map((topic) => topic.pattern), ...namedQueuePatterns(options.topics)],
      options.exclude,
    );
    this.session = new MqttSession(options, this.filters, context.log, context.stateDirectory);
    this.captures = this.matcher.names;
    this.topicPatterns = options.topics.map(({ pattern }) => pattern.text.split('/'));
    this.claims = [
      `MQTT client id "${options.client_id}"`,
      ...this.filters.filter(isShared).map((filter) => `MQTT subscription "${filter}"`),
    ].map((claim) => `${claim} on ${options.url.label}`);
    this.caveat = options.qos === 0 ? 'with qos: 0 the broker never sends a message again' : undefined;
  }

  capturesOf(topic: string): Captures | undefined {
    return this.matcher.match(topic) ?? undefined;
  }

  preload(): Promise<unknown> {
    return import('mqtt');
  }

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const window = this.options.window ?? Math.min(this.context.windowMessages, MAX_WINDOW);
    const folder = join(this.context.stateDirectory, 'large-payloads');
    // Until there is room, each connection would only fetch that payload again.
    if (this.unkept) requireRoom(folder, this.unkept.bytes);
    await this.session.load();
    const subscribed = [...this.filters, ...this.session.removed].map((filter) => parseTopic(filter).pattern);
    const expected = new TopicMatcher([...subscribed, ...(this.options.exclude ?? [])]);
    const openFile = (topic: string, bytes: number): PayloadFile =>
      new PayloadFile(bytes, this.matcher.match(topic) || !expected.match(topic) ? folder : undefined);
    await this.probe.checkCapabilities(this.filters);
    let connection: Connection | undefined;
    try {
      connection = await Connection.resume(this.options, { ...this.limits, openFile }, window, signal);
      await this.consume(connection, intake, window, expected);
    } catch (error) {
      if (!connection && !wasRefused(error)) this.session.doubt();
      if (!signal.aborted) throw error;
    } finally {
      await connection?.close();
    }
  }

  async *peek(signal: AbortSignal): AsyncGenerator<Message> {
    let connection: Connection | undefined;
    try {
      connection = await Connection.openTemporary({ ...this.options, qos: 0 }, this.limits, signal);
      const samples = new SampleBuffer();
      let position = 0;
      connection.read((packet) => {
        const captures = this.matcher.match(packet.topic);
        if (captures) samples.add(new MqttMessage(packet, ++position, captures));
      });
      await this.subscribeUnshared(connection);
      yield* samples.until(connection.ended);
      connection.ended.throwIfAborted();
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      await connection?.close();
    }
  }

  async inspect(signal: AbortSignal): Promise<Inspection> {
    const connection = await Connection.openTemporary(this.options, this.limits, signal);
    try {
      checkCapabilities(connection.connack, this.filters, this.options);
      await this.probe.checkCapabilities(this.filters);
      connection.read();
      await this.subscribeUnshared(connection);
      return { warnings: this.options.qos > 0 ? [QUEUE_LIMIT_WARNING] : [] };
    } finally {
      await connection.close();
    }
  }

  private async consume(
    connection: Connection,
    intake: Intake,
    window: number,
    expected: TopicMatcher,
  ): Promise<void> {
    const { options, context, policy } = this;
    checkCapabilities(connection.connack, this.filters, options);
    const isNew = await this.session.report(connection, intake);
    if (connection.hasDropped)
      throw connectionLost('it was closed to read the session from its start', options);
    const filtersRetained = context.tableKind === 'keyed' && policy !== 'never';
    const retained = filtersRetained
      ? await RetainedFilter.open(connection, options.client_id, isNew, context)
      : undefined;
    const consumer = new MqttConsumer(connection, intake, {
      name: options.client_id,
      window,
      matcher: this.matcher,
      context,
      retained,
      skipsRetained: policy === 'never' && connection.version === 4,
      expected,
      confirm: (): Promise<void> => this.confirm(connection),
      onQos0: (topic): void => this.warnOfQos0(topic),
    });
    try {
      await subscribe(this.session, policy, { connection, intake, consumer, retained });
      await whenAborted(connection.ended);
    } catch (error) {
      if (!connection.ended.aborted) {
        await consumer.close('drain');
        throw error;
      }
    }
    const { failure } = connection;
    this.unkept = consumer.unkept;
    if (!failure) {
      await consumer.close('drain');
      if (this.unkept) throw this.unkept.failure;
      return;
    }
    const taken = failure.code === SESSION_TAKEN;
    const brokerIsUp = taken || (await this.probe.isBrokerUp());
    await consumer.close(this.closeMode(consumer, taken, brokerIsUp));
    throw brokerIsUp && !taken ? suspectedTakeover(this.options) : failure;
  }

  /** A broker that is down has given the session to nobody, and may have forgotten what the pipeline holds. */
  private async confirm(connection: Connection): Promise<void> {
    try {
      await connection.confirm();
    } catch (error) {
      if (connection.failure?.code === SESSION_TAKEN || (await this.probe.isBrokerUp())) throw error;
    }
  }

  /**
   * Writing what we hold can repeat it, and dropping it loses what the broker has forgotten. So it is written,
   * except into a keyed table while another client may be getting the same messages, and newer ones.
   */
  private closeMode(consumer: MqttConsumer, taken: boolean, brokerIsUp: boolean): CloseMode {
    const keyed = this.context.tableKind === 'keyed';
    if (taken) return keyed || !consumer.holdsQos0 ? 'lost' : 'drain';
    return keyed && brokerIsUp && !consumer.holdsQos0 ? 'lost' : 'drain';
  }

  /** With its prefix, a temporary connection would take messages from the pipeline's group. */
  private async subscribeUnshared(connection: Connection): Promise<void> {
    await Promise.all(this.subscribed.map((topic) => connection.subscribe(topic.filter)));
  }

  private warnOfQos0(topic: string): void {
    if (this.options.qos === 0) return;
    this.context.log.warn(
      'Messages are being published at QoS 0, so a fault can lose them. Publish at QoS 1.',
      { topic },
    );
  }
}

/** Nothing listened, so the attempt cannot have touched the session. */
function wasRefused(error: unknown): boolean {
  return ((error as Error).cause as NodeJS.ErrnoException | undefined)?.code === 'ECONNREFUSED';
}
