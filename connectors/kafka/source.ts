import type { Inspection, Intake, Message, SourceContext } from '../../src/plugin.ts';
import { Consumer, type Standing } from './consumer.ts';
import { Member } from './group/member.ts';
import { inspect } from './inspect.ts';
import type { KafkaOptions } from './options.ts';
import { peek } from './peek.ts';
import { Setup } from './setup.ts';
import { Subscription } from './subscription.ts';

/** The part of the source that talks to Kafka, and so loads its libraries. */
export class KafkaSource {
  private readonly setup: Setup;
  private readonly standing: Standing;

  constructor(options: KafkaOptions, context: SourceContext) {
    this.setup = new Setup(options, context);
    this.standing = { member: new Member(options.session_timeout), subscription: new Subscription(options) };
  }

  run(intake: Intake, signal: AbortSignal): Promise<void> {
    return new Consumer(this.setup, this.standing, intake).run(signal);
  }

  peek(signal: AbortSignal): AsyncIterable<Message> {
    return peek(this.setup, signal);
  }

  inspect(signal: AbortSignal): Promise<Inspection> {
    return inspect(this.setup, signal);
  }
}
