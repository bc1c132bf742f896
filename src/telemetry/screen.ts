export type Output = NodeJS.WritableStream &
  Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'rows' | 'columns' | 'hasColors'>>;

const ERASE_BELOW = '\x1b[J';
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';
const COLORS = { red: 31, green: 32, yellow: 33, cyan: 36, dim: 2 } as const;
export type Color = keyof typeof COLORS;

const screens = new WeakMap<Output, Screen>();

/** Lets log lines scroll above a footer that is redrawn in place. */
export class Screen {
  private readonly hasColors: boolean;
  private footer: readonly string[] = [];

  private constructor(readonly output: Output) {
    this.hasColors = output.hasColors?.() ?? false;
    // Node queues what a full pipe refuses, without bound, and drops the queue at exit.
    (output as { _handle?: { setBlocking?(blocking: boolean): void } })._handle?.setBlocking?.(true);
    // A reader of the log that goes away must not take the bridge with it.
    output.on('error', () => {});
  }

  /** The one screen of an output. */
  static of(output: Output): Screen {
    const screen = screens.get(output) ?? new Screen(output);
    screens.set(output, screen);
    return screen;
  }

  get isTerminal(): boolean {
    return this.output.isTTY === true;
  }

  get canRedraw(): boolean {
    return this.isTerminal && process.env.TERM !== 'dumb';
  }

  paint(color: Color, text: string): string {
    return this.hasColors ? `\x1b[${COLORS[color]}m${text}\x1b[0m` : text;
  }

  print(line: string): void {
    this.output.write(
      this.footer.length === 0 ? `${line}\n` : `\r${ERASE_BELOW}${line}\n${this.drawnFooter()}`,
    );
  }

  setFooter(lines: readonly string[]): void {
    if (lines.join('\n') === this.footer.join('\n')) return;
    this.footer = lines;
    this.output.write(`\r${ERASE_BELOW}${this.drawnFooter()}`);
  }

  /** The cursor rests on a blank line above the footer, so erasing it never depends on how its lines wrapped. */
  private drawnFooter(): string {
    if (this.footer.length === 0) return '';
    return `${WRAP_OFF}\n${this.footer.join('\n')}${WRAP_ON}\x1b[${this.footer.length}A\r`;
  }
}
