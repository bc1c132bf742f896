import { crc32 } from '@node-rs/crc32';
import type { IPublishPacket } from 'mqtt';
import type { Position } from '../../src/plugin.ts';

const PUBACK = 0x4002_0000;
const PUBACK_BYTES = 4;
const PACKET_IDS = 65_536;
/** A broker that counts its packet ids up does not use one twice within this many messages. */
const RECENT = PACKET_IDS / 2;
/** By this message, a broker that uses ids again sooner has done so. */
const ALWAYS_CHECKSUMMED = 1000;
/** One peak in unacknowledged messages may be a pause in the traffic, and not the broker's limit. */
const PEAKS_TO_CONFIRM = 3;

/**
 * The PUBACKs that one connection owes. MQTT has no cumulative one, and wants them in order of arrival.
 * Each message gets exactly one, since a second could reach the broker after it has used the packet id again.
 */
export class Acknowledgements {
  /** Counts of messages, without resends. */
  received: number = 0;
  released: number = 0;
  private readonly packetIds: number[] = [];
  /** For each of `packetIds`, the position that must be safe first. */
  private readonly awaited: Position[] = [];
  /** By packet id, the number in `received` of its last message, and that message's checksum or 0. */
  private readonly arrivals: Float64Array = new Float64Array(PACKET_IDS);
  private readonly checksums: Uint32Array = new Uint32Array(PACKET_IDS);
  private reusesIdsSoon: boolean = false;
  private safeThrough: Position = 0;
  private releaseIsDue: boolean = false;

  constructor(private readonly send: (packets: Buffer) => void) {}

  get owed(): number {
    return this.packetIds.length;
  }

  /**
   * Whether this connection has had the message, which some brokers resend on a timer. A resend may cross its
   * PUBACK. The DUP flag alone proves nothing, as it is also set on what another connection did not acknowledge.
   */
  isResend(packet: IPublishPacket): boolean {
    const packetId = packet.messageId as number;
    if (!packet.dup || !this.isRecent(packetId)) return false;
    return this.checksums[packetId] === 0 || this.checksums[packetId] === checksumOf(packet);
  }

  /** A message that is left out has no position of its own, and waits for the last one taken. */
  owe(packet: IPublishPacket, position: Position): void {
    const packetId = packet.messageId as number;
    this.reusesIdsSoon ||= this.isRecent(packetId);
    const needsChecksum = this.reusesIdsSoon || this.received < ALWAYS_CHECKSUMMED;
    this.checksums[packetId] = needsChecksum ? checksumOf(packet) : 0;
    this.arrivals[packetId] = ++this.received;
    this.packetIds.push(packetId);
    this.awaited.push(position);
    if (position > this.safeThrough || this.releaseIsDue) return;
    this.releaseIsDue = true;
    setImmediate(() => {
      this.releaseIsDue = false;
      this.release(this.safeThrough);
    });
  }

  isSafe(position: Position): boolean {
    return position <= this.safeThrough;
  }

  release(through: Position): void {
    this.safeThrough = through;
    let count = 0;
    while (count < this.awaited.length && this.awaited[count] <= through) count++;
    const packets = Buffer.allocUnsafe(count * PUBACK_BYTES);
    let length = 0;
    for (const packetId of this.packetIds.splice(0, count)) {
      // A broker that lets a message expire may give its id to a newer one, which is not safe yet.
      const isLatest = this.arrivals[packetId] === ++this.released;
      if (isLatest) length = packets.writeUInt32BE(PUBACK + packetId, length);
    }
    this.awaited.splice(0, count);
    if (length > 0) this.send(packets.subarray(0, length));
  }

  private isRecent(packetId: number): boolean {
    const arrival = this.arrivals[packetId];
    return arrival > this.released || (arrival > 0 && this.received - arrival < RECENT);
  }
}

function checksumOf({ topic, payload }: IPublishPacket): number {
  return crc32(payload, crc32(topic));
}

/**
 * Learns how many unacknowledged messages the broker really allows. MQTT 3.1.1 never says,
 * and an MQTT 5 broker may allow fewer than it was offered.
 */
export class WindowEstimator {
  private ceiling: number = 0;
  private timesReached: number = 0;

  /** Call it for each message, with the number now unacknowledged. */
  isFull(unacknowledged: number): boolean {
    if (unacknowledged < this.ceiling) return false;
    this.timesReached = unacknowledged === this.ceiling ? this.timesReached + 1 : 1;
    this.ceiling = unacknowledged;
    return this.timesReached >= PEAKS_TO_CONFIRM;
  }
}
