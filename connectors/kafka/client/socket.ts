import net from 'node:net';
import tls from 'node:tls';
import type { TlsSettings } from '../../../src/plugin.ts';
import type { BrokerAddress } from '../options.ts';

const SIZE_BYTES = 4;
const SCRATCH_BYTES = 16 * 1024;
const KEEP_ALIVE_MS = 30_000;

interface DirectRead {
  /** Where the response goes, less its size. Replaced if the response is larger. */
  bytes: Buffer;
  /** Negative while the size is still arriving. */
  filled: number;
  size: number;
  resolve(response: Buffer): void;
  reject(error: Error): void;
}

/** A socket that emits `data` as usual, except that `exchange` has one response read straight into a buffer. */
export class BrokerSocket {
  readonly socket: net.Socket;
  /** The start of what the peer sent, which tells what it is when it is not Kafka. */
  greeting = '';
  /** Called whenever bytes arrive. */
  onActivity: () => void = () => {};
  /** Node asks for the next buffer before the next request is known, so each response begins here. */
  private readonly scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);
  private direct: DirectRead | undefined;

  constructor({ host, port }: BrokerAddress, secure: TlsSettings | undefined) {
    const onread = {
      buffer: (): Buffer => this.nextTarget(),
      callback: (length: number, target: Uint8Array): boolean => this.received(length, target),
    };
    const plain = { host, port, onread };
    const servername = secure?.servername ?? (net.isIP(host) ? undefined : host);
    this.socket = secure ? tls.connect({ ...plain, ...secure, servername }) : net.connect(plain);
    this.socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    this.socket.on('close', () => this.direct?.reject(new Error('the connection was closed')));
  }

  /** No other request may be under way. The result is a view of `into` if it fits there. */
  exchange(request: Buffer, into: Buffer): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      this.direct = { bytes: into, filled: -SIZE_BYTES, size: 0, resolve, reject };
      this.socket.write(request, (error) => error && reject(error));
    });
  }

  private nextTarget(): Buffer {
    const { direct } = this;
    return direct && direct.filled >= 0 ? direct.bytes.subarray(direct.filled, direct.size) : this.scratch;
  }

  private received(length: number, target: Uint8Array): boolean {
    const { direct, scratch } = this;
    this.onActivity();
    if (!direct) {
      this.greeting ||= scratch.toString('latin1', 0, Math.min(length, SIZE_BYTES));
      this.socket.emit('data', Buffer.from(scratch.subarray(0, length)));
      return true;
    }
    if (target === scratch) this.copyFromScratch(direct, length);
    else direct.filled += length;
    if (direct.filled === direct.size) {
      this.direct = undefined;
      direct.resolve(direct.bytes.subarray(0, direct.size));
    }
    return true;
  }

  private copyFromScratch(direct: DirectRead, length: number): void {
    let at = 0;
    for (; direct.filled < 0 && at < length; direct.filled++) {
      direct.size = direct.size * 256 + this.scratch[at++];
    }
    if (direct.filled < 0) return;
    if (direct.size > direct.bytes.length) direct.bytes = Buffer.allocUnsafeSlow(direct.size);
    direct.filled = this.scratch.copy(direct.bytes, 0, at, length);
  }
}
