import {
  BridgeError,
  type CloseMode,
  type Inspection,
  type Intake,
  type Message,
  type Source,
  type SourceContext,
} from '../../src/plugin.ts';
import { SampleBuffer } from '../common/sample-buffer.ts';
import { TopicMatcher } from '../common/topic-matcher.ts';
import type { Captures } from '../common/topic-pattern.ts';
import { whenAborted } from '../common/waiting.ts';
import { Connection } from './connection.ts';
import { Consumer } from './consumer.ts';
import { SESSION_TAKEN, suspectedTakeover } from './errors.ts';
import { MqttMessage } from './message.ts';
import { MAX_WINDOW, type MqttOptions } from './options.ts';
import { QUEUE_LIMIT_WARNING, Session } from './session.ts';
import { findOverlap, type Topic, widestTopics } from './topics.ts';

const PROBE_MS = 2000;

export class MqttSource implements Source {
  readonly claims: readonly string[];
  readonly captures: readonly string[];
  readonly topicPatterns: readonly (readonly string[])[];
  readonly caveat: string | undefined;
  readonly unguaranteed: string = 'messages published at QoS 0';
  private readonly options: MqttOptions;
  private readonly context: SourceContext;
  private readonly subscribed: readonly Topic[];
  private readonly matcher: TopicMatcher;
  private readonly session: Session;

  constructor(options: MqttOptions, context: SourceContext) {
    this.options = options;
    this.context = context;
    this.subscribed = widestTopics(options.topics);
    checkTopics(this.subscribed, context);
    this.matcher = new TopicMatcher(
      options.topics.map((topic) => topic.pattern),
      options.exclude,
    );
    this.session = new Session(options, context.log, context.stateDirectory);
    this.captures = this.matcher.names;
    this.topicPatterns = options.topics.map(({ pattern }) => pattern.text.split('/'));
    this.claims = [
      `MQTT client id "${options.client_id}"`,
      ...this.subscribed.filter(isShared).map((topic) => `MQTT subscription "${subscription(topic)}"`),
    ].map((claim) => `${claim} on ${options.url.label}`);
    this.caveat = options.qos === 0 ? 'with qos: 0 the broker never sends a message again' : undefined;
  }

  capturesOf(topic: string): Captures | undefined {
    return this.matcher.match(topic) ?? undefined;
  }

  async run(intake: Intake, signal: AbortSignal): Promise<void> {
    const window = this.options.window ?? Math.min(this.context.windowMessages, MAX_WINDOW);
    await this.session.load();
    let connection: Connection | undefined;
    try {
      connection = await Connection.resume(this.options, window, signal);
      await this.consume(connection, intake, window);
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
      connection = await Connection.visit({ ...this.options, qos: 0 }, signal);
      const samples = new SampleBuffer();
      let position = 0;
      connection.read((packet) => {
        const captures = this.matcher.match(packet.topic);
        if (captures) samples.add(new MqttMessage(packet, ++position, captures));
      });
      await this.subscribeAsVisitor(connection);
      yield* samples.until(connection.ended);
      connection.ended.throwIfAborted();
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      await connection?.close();
    }
  }

  async inspect(signal: AbortSignal): Promise<Inspection> {
    const connection = await Connection.visit(this.options, signal);
    try {
      connection.read();
      await this.subscribeAsVisitor(connection);
      return { warnings: this.options.qos > 0 ? [QUEUE_LIMIT_WARNING] : [] };
    } finally {
      await connection.close();
    }
  }

  private async consume(connection: Connection, intake: Intake, window: number): Promise<void> {
    const consumer = new Consumer(connection, intake, {
      name: this.options.client_id,
      window,
      matcher: this.matcher,
      context: this.context,
      onQos0: (topic): void => this.warnOfQos0(topic),
    });
    try {
      await this.session.restore(connection, this.subscribed.map(subscription), intake);
      await whenAborted(connection.ended);
    } catch (error) {
      if (!connection.ended.aborted) {
        await consumer.close('drain');
        throw error;
      }
    }
    const { failure } = connection;
    if (!failure) return consumer.close('drain');
    const taken = failure.code === SESSION_TAKEN;
    const brokerIsUp = taken || (await this.brokerAnswers());
    await consumer.close(this.closeMode(consumer, taken, brokerIsUp));
    throw brokerIsUp && !taken ? suspectedTakeover(this.options) : failure;
  }

  /**
   * Writing what we hold can repeat it, and dropping it loses what the broker has forgotten. So it is written,
   * except into a keyed table while another client may be getting the same messages, and newer ones.
   */
  private closeMode(consumer: Consumer, taken: boolean, brokerIsUp: boolean): CloseMode {
    const keyed = this.context.tableKind === 'keyed';
    if (taken) return keyed || !consumer.holdsQos0 ? 'lost' : 'drain';
    return keyed && brokerIsUp && !consumer.holdsQos0 ? 'lost' : 'drain';
  }

  /** Always under the same spare id and never with a clean start, so it leaves one empty session and erases none. */
  private async brokerAnswers(): Promise<boolean> {
    const options = { ...this.options, client_id: `${this.options.client_id}-probe` };
    const probe = await Connection.resume(options, 1, AbortSignal.timeout(PROBE_MS)).catch(() => undefined);
    await probe?.close();
    return probe !== undefined;
  }

  /** Without the share prefix, or the visitor would take the group's messages. */
  private async subscribeAsVisitor(connection: Connection): Promise<void> {
    await Promise.all(this.subscribed.map((topic) => connection.subscribe(topic.filter)));
  }

  private warnOfQos0(topic: string): void {
    if (this.options.qos === 0) return;
    this.context.log.warn(
      'Messages are being published at QoS 0, so a fault can lose them. Publish at QoS 1.',
      {
        topic,
      },
    );
  }
}

function isShared(topic: Topic): boolean {
  return topic.sharePrefix !== '';
}

function subscription(topic: Topic): string {
  return topic.sharePrefix + topic.filter;
}

/** Nothing listened, so the attempt cannot have touched the session. */
function wasRefused(error: unknown): boolean {
  return ((error as Error).cause as NodeJS.ErrnoException | undefined)?.code === 'ECONNREFUSED';
}

function checkTopics(topics: readonly Topic[], { tableKind }: SourceContext): void {
  const shared = topics.find(isShared);
  if (shared && tableKind === 'keyed') {
    const message = `A keyed table needs its messages in order, which a shared subscription does not keep. Remove "${shared.sharePrefix}" from topics.`;
    throw new BridgeError('MQTT_SHARED_KEYED', message, { retry: false });
  }
  const overlap = findOverlap(topics);
  if (overlap && tableKind !== 'keyed') {
    const [first, second] = overlap.map(subscription);
    const message = `The topics "${first}" and "${second}" overlap, so the broker may send a message twice. Use one wider filter, with exclude.`;
    throw new BridgeError('MQTT_TOPICS_OVERLAP', message, { retry: false });
  }
}
