import type { Position } from '../../src/plugin.ts';

const PUBACK = 0x4002_0000;
const PUBACK_BYTES = 4;

/** The PUBACKs that one connection owes. MQTT has no cumulative one, and wants them in order of arrival. */
export class Acknowledgements {
  private readonly send: (packets: Buffer) => void;
  private readonly packetIds: number[] = [];
  /** For each of `packetIds`, the position that must be safe first. */
  private readonly awaited: Position[] = [];
  private safeThrough: Position = 0;
  private releaseIsDue: boolean = false;

  constructor(send: (packets: Buffer) => void) {
    this.send = send;
  }

  get owed(): number {
    return this.packetIds.length;
  }

  /** A message that is left out has no position of its own, and waits for the last one taken. */
  owe(packetId: number, position: Position): void {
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
    if (count === 0) return;
    const packets = Buffer.allocUnsafe(count * PUBACK_BYTES);
    for (let index = 0; index < count; index++) {
      packets.writeUInt32BE(PUBACK + this.packetIds[index], index * PUBACK_BYTES);
    }
    this.packetIds.splice(0, count);
    this.awaited.splice(0, count);
    this.send(packets);
  }
}
