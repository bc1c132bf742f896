import { Writable } from 'node:stream';
import winston, { type Logform, type Logger } from 'winston';
import { describeError } from '../core/errors.ts';
import type { Log, LogFields, LogLevel } from '../core/log.ts';
import { printable, redact } from './safe-text.ts';
import { type Color, type Output, Screen } from './screen.ts';
import { Throttle } from './throttle.ts';

export interface LogOptions {
  readonly level: LogLevel;
  /** Read at each line, so secrets may be added later. */
  readonly secrets: ReadonlySet<string>;
  /** By default stderr. */
  readonly stream?: Output;
}

type Entry = Logform.TransformableInfo;

const { combine, printf } = winston.format;

const LEVEL_COLORS: Readonly<Record<string, Color>> = {
  error: 'red',
  warn: 'yellow',
  info: 'green',
  debug: 'dim',
};
const MAX_FIELD_DEPTH = 5;
const REPEAT_WINDOW_MS = 30_000;
/** Lines that differ only in numbers may be about different partitions, so this many of them are written. */
const VARIANTS_PER_WINDOW = 10;

/** Writes readable lines to a terminal, and JSON lines to anything else. Each is written before the call returns. */
export function createLog({ level, secrets, stream = process.stderr }: LogOptions): Log {
  const screen = Screen.of(stream);
  const repeats = new Throttle<Entry>(
    REPEAT_WINDOW_MS,
    (last, repeated) => logger.write({ ...last, repeated }),
    VARIANTS_PER_WINDOW,
  );
  const transport = new winston.transports.Stream({
    // A transport formats only the entries that its level lets through.
    format: combine(
      redacted(secrets),
      throttled(repeats),
      printf(screen.isTerminal ? (entry): string => readableLine(entry, screen) : jsonLine),
    ),
    eol: '',
    stream: new Writable({
      decodeStrings: false,
      write(line: string, _encoding, done): void {
        screen.print(line);
        done();
      },
    }),
  });
  const logger = winston.createLogger({
    level,
    format: winston.format((entry) => entry)(),
    transports: transport,
  });
  return asLog(logger);
}

/** Winston's own `info(message, fields)` would read a `%s` in the message, and a field called `message`. */
function asLog(logger: Logger): Log {
  const at =
    (level: LogLevel) =>
    (message: string, fields?: LogFields): void => {
      if (logger.isLevelEnabled(level)) logger.log({ ...fields, level, message });
    };
  const child = (fields: LogFields): Log => asLog(logger.child(fields));
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error'), child };
}

function redacted(secrets: ReadonlySet<string>): Logform.Format {
  return winston.format(({ level, message, ...fields }) => ({
    ...cleanFields(fields, secrets, 0),
    [Symbol.for('level')]: level,
    level,
    message: redact(String(message), secrets),
  }))();
}

/** Counts the repeats of a warning or an error into one line for each window. */
function throttled(repeats: Throttle<Entry>): Logform.Format {
  return winston.format((entry) => {
    if (entry.repeated || (entry.level !== 'warn' && entry.level !== 'error')) return entry;
    const exact = JSON.stringify(entry);
    return repeats.admit(entry, `${entry.pipeline} ${exact.replace(/\d+/g, '0')}`, exact) && entry;
  })();
}

function cleanFields(fields: object, secrets: ReadonlySet<string>, depth: number): LogFields {
  const entries = fields instanceof Map ? [...fields] : Object.entries(fields);
  return Object.fromEntries(
    entries
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [redact(String(name), secrets), cleanValue(value, secrets, depth + 1)]),
  );
}

/** Gives what JSON can hold, without secrets. */
function cleanValue(value: unknown, secrets: ReadonlySet<string>, depth: number): unknown {
  if (value === null || typeof value === 'number' || typeof value === 'boolean') return value;
  if (typeof value !== 'object' || value instanceof Error || value instanceof URL) {
    return redact(describeError(value), secrets);
  }
  if (value instanceof Date) return value.toJSON();
  if (ArrayBuffer.isView(value)) return `${value.byteLength} bytes`;
  if (depth === MAX_FIELD_DEPTH) return '…';
  if (Array.isArray(value) || value instanceof Set) {
    return Array.from(value, (element) => cleanValue(element, secrets, depth + 1));
  }
  return cleanFields(value, secrets, depth);
}

function jsonLine({ level, message, ...fields }: Entry): string {
  const own = { time: new Date().toISOString(), level, message };
  // These come first in the line, and no field replaces them.
  return printable(JSON.stringify({ ...own, ...fields, ...own }));
}

function readableLine({ level, message, pipeline, ...fields }: Entry, screen: Screen): string {
  const details = Object.entries(fields).map(([name, value]) => {
    const isWord = typeof value === 'string' && /^[^\s"=]+$/.test(value);
    return screen.paint('dim', printable(`${name}=${isWord ? value : JSON.stringify(value)}`));
  });
  return [
    screen.paint('dim', new Date().toTimeString().slice(0, 'hh:mm:ss'.length)),
    screen.paint(LEVEL_COLORS[level], level.padEnd('error'.length)),
    printable(pipeline === undefined ? String(message) : `${pipeline}: ${message}`),
    ...details,
  ].join(' ');
}
