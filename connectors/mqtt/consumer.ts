import { setTimeout as sleep } from 'node:timers/promises';
import type { CloseMode, Intake, Position, QueueStream, SourceContext } from '../../src/plugin.ts';
import { Backpressure } from '../common/backpressure.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import { Acknowledgements, WindowEstimator } from './acknowledgements.ts';
import type { Connection, Publish } from './connection.ts';
import { MqttMessage, UnexpectedMessage } from './message.ts';
import type { Omission } from './payload-file.ts';
import type { RetainedFilter } from './retained.ts';

const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 1000;

export interface MqttConsumerSpec {
  readonly name: string;
  readonly window: number;
  readonly matcher: TopicMatcher;
  readonly context: SourceContext;
  readonly retained: RetainedFilter | undefined;
  readonly skipsRetained: boolean;
  /** The topics that may be left out without a dead letter. */
  readonly expected: TopicMatcher;
  confirm(): Promise<void>;
  /** Called for the first message that came without a guarantee. */
  onQos0(topic: string): void;
}

/** Carries the messages of one connection into the pipeline, and its acknowledgements back. */
export class MqttConsumer {
  /** The payload that ended the reading, because it could not be kept. The broker still has it. */
  unkept: Omission | undefined;
  private readonly stream: QueueStream;
  private readonly backpressure: Backpressure;
  private readonly acknowledgements: Acknowledgements;
  private readonly window: WindowEstimator = new WindowEstimator();
  private position: Position = 0;
  private lastQos0: Position = 0;

  constructor(
    private readonly connection: Connection,
    intake: Intake,
    private readonly spec: MqttConsumerSpec,
  ) {
    this.acknowledgements = new Acknowledgements((packets) => connection.write(packets));
    this.stream = intake.open({
      name: spec.name,
      window: connection.version === 5 ? spec.window : undefined,
      acknowledge: (through): void => {
        this.acknowledgements.release(through);
        spec.retained?.settle(through);
      },
      confirm: spec.confirm,
    });
    this.backpressure = new Backpressure(intake, this.stream, spec.context.bufferBytes, connection);
    connection.read((packet) => this.take(packet));
  }

  /** Whether the pipeline holds a message that no broker would send again. */
  get holdsQos0(): boolean {
    return !this.acknowledgements.isSafe(this.lastQos0);
  }

  /** Resolves once the broker has sent all that it had queued, which shows in its leaving the window partly free. */
  async caughtUp(): Promise<void> {
    const { acknowledgements, connection } = this;
    let mostInFlight = 0;
    for (let delay = FIRST_POLL_MS; ; delay = Math.min(2 * delay, LONGEST_POLL_MS)) {
      await sleep(delay, undefined, { signal: connection.ended });
      const { released } = acknowledgements;
      await connection.ping(connection.ended);
      const inFlight = acknowledgements.received - released;
      if (inFlight === 0 || inFlight < mostInFlight) return;
      mostInFlight = inFlight;
    }
  }

  /** Later messages stay unacknowledged, so the broker keeps them. */
  async close(how: CloseMode): Promise<void> {
    this.connection.read();
    await this.stream.close(how);
    await this.spec.retained?.close();
  }

  private take(packet: Publish): void {
    const { acknowledgements } = this;
    if (packet.qos === 1 && acknowledgements.isResend(packet)) return;
    const message = this.messageOf(packet, this.position + 1);
    if (packet.omission?.failure && message && packet.qos === 1) {
      this.unkept = packet.omission;
      this.connection.stopReading();
      return;
    }
    if (message) this.position++;
    if (packet.qos === 1) {
      acknowledgements.owe(packet, this.position);
    } else if (message) {
      if (this.lastQos0 === 0) this.spec.onQos0(packet.topic);
      this.lastQos0 = this.position;
    }
    if (message) this.backpressure.push(message, packet.length ?? 0);
    if (packet.qos === 1 && this.window.isFull(acknowledgements.owed)) this.stream.flush();
  }

  /** Undefined for a message that is left out. */
  private messageOf(packet: Publish, position: Position): MqttMessage | undefined {
    const { spec } = this;
    const captures = spec.matcher.match(packet.topic);
    if (captures === null)
      return spec.expected.match(packet.topic) ? undefined : new UnexpectedMessage(packet, position, {});
    if (packet.retain && (spec.skipsRetained || spec.retained?.isRepeat(packet))) return undefined;
    spec.retained?.note(packet, position);
    return new MqttMessage(packet, position, captures);
  }
}
