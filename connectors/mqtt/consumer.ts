import type { IPublishPacket } from 'mqtt';
import type { CloseMode, Intake, Position, QueueStream, SourceContext } from '../../src/plugin.ts';
import { Backpressure } from '../common/backpressure.ts';
import type { TopicMatcher } from '../common/topic-matcher.ts';
import { Acknowledgements } from './acknowledgements.ts';
import type { Connection } from './connection.ts';
import { MqttMessage } from './message.ts';
import { WindowGauge } from './window.ts';

export interface ConsumerSpec {
  readonly name: string;
  readonly window: number;
  readonly matcher: TopicMatcher;
  readonly context: SourceContext;
  /** Called for the first message that came without a guarantee. */
  onQos0(topic: string): void;
}

/** Carries the messages of one connection into the pipeline, and its acknowledgements back. */
export class Consumer {
  private readonly connection: Connection;
  private readonly spec: ConsumerSpec;
  private readonly stream: QueueStream;
  private readonly backpressure: Backpressure;
  private readonly acknowledgements: Acknowledgements;
  private readonly gauge: WindowGauge = new WindowGauge();
  private position: Position = 0;
  private lastQos0: Position = 0;

  constructor(connection: Connection, intake: Intake, spec: ConsumerSpec) {
    this.connection = connection;
    this.spec = spec;
    this.acknowledgements = new Acknowledgements((packets) => connection.write(packets));
    this.stream = intake.open({
      name: spec.name,
      window: connection.version === 5 ? spec.window : undefined,
      acknowledge: (through): void => this.acknowledgements.release(through),
    });
    this.backpressure = new Backpressure(intake, this.stream, spec.context.bufferBytes, connection);
    connection.read((packet) => this.take(packet));
  }

  /** Whether the pipeline holds a message that no broker would send again. */
  get holdsQos0(): boolean {
    return !this.acknowledgements.isSafe(this.lastQos0);
  }

  /** Later messages stay unacknowledged, so the broker keeps them. */
  close(how: CloseMode): Promise<void> {
    this.connection.read();
    return this.stream.close(how);
  }

  private take(packet: IPublishPacket): void {
    const captures = this.spec.matcher.match(packet.topic);
    if (captures !== null) this.position++;
    if (packet.qos === 1) {
      this.acknowledgements.owe(packet.messageId as number, this.position);
    } else if (captures !== null) {
      if (this.lastQos0 === 0) this.spec.onQos0(packet.topic);
      this.lastQos0 = this.position;
    }
    if (captures !== null)
      this.backpressure.push(new MqttMessage(packet, this.position, captures), packet.length ?? 0);
    if (packet.qos === 1 && this.gauge.isFull(this.acknowledgements.owed)) this.stream.flush();
  }
}
