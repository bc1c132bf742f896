import { createHash, type Hash } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { BridgeError, describeError } from '../../src/plugin.ts';

const FOLDER_BYTES = 2 ** 30;
const DRAFT = 'draft';

/** What became of a payload that was not read. */
export interface Omission {
  /** For the dead letter. */
  readonly reason: string;
  readonly bytes: number;
  /** Why it is in no file, although it had a folder. */
  readonly failure?: BridgeError;
}

function notKept(bytes: number, cause: unknown): BridgeError {
  const message = `An MQTT payload of ${bytes} bytes, more than limits.message_size, cannot be kept in a file (${describeError(cause)}). Make room, or raise that limit.`;
  return new BridgeError('MQTT_PAYLOAD_NOT_KEPT', message, { retry: true, cause });
}

function checkFolderLimit(folder: string, bytes: number): void {
  const kept = fs.readdirSync(folder).filter((name) => name !== DRAFT);
  const total = kept.reduce((sum, name) => sum + fs.statSync(join(folder, name)).size, bytes);
  if (total > FOLDER_BYTES) throw new Error(`${folder} may hold only 1GiB`);
}

/** Throws if a payload of this size could not be kept. */
export function requireRoom(folder: string, bytes: number): void {
  try {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    checkFolderLimit(folder, bytes);
    const { bavail, bsize } = fs.statfsSync(folder);
    if (bavail * bsize < bytes) throw new Error(`the disk of ${folder} is full`);
  } catch (error) {
    throw notKept(bytes, error);
  }
}

/**
 * Keeps a payload that is too large for memory, under its digest, so that a redelivery takes no more room.
 * The writes are synchronous because that keeps the socket from running ahead of the disk.
 */
export class PayloadFile {
  private readonly digest: Hash = createHash('sha256');
  private descriptor: number | undefined;
  private fate: string = 'it was not kept';
  private failure: BridgeError | undefined;

  /** With no folder, the payload is only counted. */
  constructor(
    private readonly bytes: number,
    private readonly folder: string = '',
  ) {
    if (!folder) return;
    try {
      fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
      this.descriptor = fs.openSync(join(folder, DRAFT), 'w', 0o600);
    } catch (error) {
      this.giveUp(error);
    }
  }

  write(piece: Buffer): void {
    if (this.descriptor === undefined) return;
    try {
      fs.writeFileSync(this.descriptor, piece);
      this.digest.update(piece);
    } catch (error) {
      this.giveUp(error);
    }
  }

  finish(): Omission {
    try {
      if (this.descriptor !== undefined) {
        const path = join(this.folder, this.digest.digest('hex').slice(0, 32));
        if (!fs.existsSync(path)) checkFolderLimit(this.folder, this.bytes);
        fs.fdatasyncSync(this.descriptor);
        fs.renameSync(join(this.folder, DRAFT), path);
        this.fate = `it is in ${path}`;
      }
      this.discard();
    } catch (error) {
      this.giveUp(error);
    }
    const { bytes, failure } = this;
    const reason = `the payload has ${bytes} bytes, more than limits.message_size, and was not read; ${this.fate}`;
    return { reason, bytes, failure };
  }

  /** Removes what is unfinished. */
  discard(): void {
    const { descriptor } = this;
    if (descriptor === undefined) return;
    this.descriptor = undefined;
    fs.closeSync(descriptor);
    fs.rmSync(join(this.folder, DRAFT), { force: true });
  }

  private giveUp(error: unknown): void {
    this.fate = `it could not be kept: ${describeError(error)}`;
    this.failure = notKept(this.bytes, error);
    this.discard();
  }
}
