import { BadMessage } from '../core/errors.ts';
import type { Decoder } from '../core/format.ts';
import type { Limits } from '../core/limits.ts';
import type { Message } from '../core/message.ts';
import { Frames, type Projection } from '../core/slots.ts';
import type { Envelope } from './envelopes/envelope.ts';
import { checkSize } from './payload.ts';
import type { MappingSpec } from './spec.ts';

/** Binds the paths under `key`. They are all absent in a message that has none. */
export class KeyReader {
  private readonly decoder: Decoder;
  private readonly frames: Frames;
  private readonly envelope: Envelope;
  private readonly limits: Limits;

  constructor(spec: MappingSpec, projection: Projection, envelope: Envelope) {
    this.decoder = spec.key.decoder(projection);
    this.frames = new Frames(projection);
    this.envelope = envelope;
    this.limits = spec.limits;
  }

  read(message: Message): void {
    const { frames } = this;
    const { key } = message;
    frames.reset();
    if (key !== null) {
      checkSize(message, this.limits);
      try {
        this.decoder.decode(key, frames, message);
      } catch (error) {
        throw error instanceof BadMessage
          ? new BadMessage(`in the key (key.format): ${error.reason}`)
          : error;
      }
    }
    if (frames.count > 1) throw new BadMessage('the key holds more than one record');
    this.envelope.open(frames.count === 0 ? frames.add() : frames.at(0), message);
  }
}
