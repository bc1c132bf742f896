// The one place that reaches inside amqplib, which is pinned for that reason.
import type { ChannelModel, MessageProperties } from 'amqplib';

const HEADER_FRAME = 2;
/** A frame's type, channel and size. */
const FRAME_HEAD_BYTES = 7;

/** A message's properties, with bytes that begin with the frame they were read from. */
export type FramedProperties = Partial<MessageProperties> & { frame: Buffer };

/** The same properties, without the bytes that were read behind their frame. */
export function ownFrame(properties: MessageProperties): FramedProperties {
  const { frame } = properties as unknown as FramedProperties;
  return { ...properties, frame: frame.subarray(0, FRAME_HEAD_BYTES + frame.readUInt32BE(3)) };
}

interface Internals {
  readonly unparsed: { readonly bytes: Buffer };
  readonly stream: NodeJS.EventEmitter;
  recvFrame(): { fields?: { frame?: Buffer } } | false;
}

/** Adds what amqplib lacks: a way to stop reading, and headers as they were sent. It rounds 64-bit values. */
export class FrameReader {
  private readonly internals: Internals;
  private paused: boolean = false;

  constructor(model: ChannelModel) {
    const internals = model.connection as unknown as Internals;
    const receive = internals.recvFrame.bind(internals);
    this.internals = internals;
    internals.recvFrame = (): ReturnType<Internals['recvFrame']> => {
      if (this.paused) return false;
      const { bytes } = internals.unparsed;
      const frame = receive();
      // After reading more it calls itself, and then the inner call has seen the whole frame.
      if (frame !== false && frame.fields && bytes[0] === HEADER_FRAME) frame.fields.frame ??= bytes;
      return frame;
    };
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    this.internals.stream.emit('readable');
  }
}
