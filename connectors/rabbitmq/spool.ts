import { randomUUID } from 'node:crypto';
import { appendFileSync, closeSync, mkdirSync, openSync, readSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { bytesOf, spanOf } from '../../src/plugin.ts';
import type { Delivery } from './delivery.ts';

/** A first-in, first-out queue on disk, for deliveries that must be read while the pipeline has no room. */
export class Spool {
  /** Deliveries are added to one file and taken from another, so that a used-up file can be freed. */
  private writing: SpoolFile | undefined;
  private reading: SpoolFile | undefined;

  constructor(private readonly directory: string) {}

  push({ properties, body, ...rest }: Delivery): void {
    this.writing ??= new SpoolFile(this.directory);
    // Views of their own bytes, or all that was read with them would be written too.
    this.writing.append(
      serialize({ ...rest, properties: spanOf(bytesOf(properties)), body: spanOf(bytesOf(body)) }),
    );
  }

  shift(): Delivery | undefined {
    const record = this.reading?.next();
    if (record) return deserialize(record);
    this.reading?.close();
    [this.reading, this.writing] = [this.writing, undefined];
    return this.reading && this.shift();
  }

  clear(): void {
    this.reading?.close();
    this.writing?.close();
    this.reading = this.writing = undefined;
  }
}

class SpoolFile {
  private readonly descriptor: number;
  private readonly lengths: number[] = [];
  private taken: number = 0;
  private offset: number = 0;

  constructor(directory: string) {
    const path = join(directory, `spool-${randomUUID()}`);
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    this.descriptor = openSync(path, 'ax+', 0o600);
    // The broker still has these messages, so the file need not outlive the process.
    unlinkSync(path);
  }

  append(record: Buffer): void {
    appendFileSync(this.descriptor, record);
    this.lengths.push(record.length);
  }

  next(): Buffer | undefined {
    if (this.taken === this.lengths.length) return undefined;
    const record = Buffer.alloc(this.lengths[this.taken++]);
    this.offset += readSync(this.descriptor, record, { position: this.offset });
    return record;
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
