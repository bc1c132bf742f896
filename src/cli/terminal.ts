import { createInterface } from 'node:readline/promises';
import { jsonText } from '../formats/values.ts';
import { printable, redact } from '../telemetry/safe-text.ts';

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** What commands print through, so that no secret shows and a message's text cannot steer the terminal. */
export class Terminal {
  readonly secrets: Set<string> = new Set();

  constructor() {
    // EPIPE means that a reader such as `head` has closed the pipe, which is no failure.
    process.stdout.on('error', (error: NodeJS.ErrnoException) =>
      process.exit(error.code === 'EPIPE' ? 0 : 1),
    );
  }

  /** A line of the command's result. */
  print(line: string): void {
    process.stdout.write(`${this.safe(line)}\n`);
  }

  /** Data is printed unchanged. JSON escapes keep it harmless. */
  printJson(value: unknown): void {
    process.stdout.write(`${printable(jsonText(value))}\n`);
  }

  /** A remark or an error, which stays out of a redirected result. */
  note(line: string): void {
    process.stderr.write(`${this.safe(line)}\n`);
  }

  async confirm(question: string): Promise<boolean> {
    process.stderr.write(`${this.safe(question)} [y/N] `);
    for await (const answer of createInterface({ input: process.stdin }))
      return /^\s*y(es)?\s*$/i.test(answer);
    return false;
  }

  async flush(): Promise<void> {
    for (const stream of [process.stdout, process.stderr])
      await new Promise((resolve) => stream.write('', resolve));
  }

  private safe(line: string): string {
    return printable(redact(line, this.secrets));
  }
}
