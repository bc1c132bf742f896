import { Writable } from 'node:stream';
import winston from 'winston';
import { describeError } from '../core/errors.ts';
import type { Log, LogFields } from '../core/log.ts';
import { type Entry, type Level, Repeats } from './repeats.ts';
import { printable, redact } from './safe-text.ts';
import { type Color, type Output, Screen } from './screen.ts';

export interface LogOptions {
  readonly level: Level;
  /** Read at each line, so secrets may be added later. */
  readonly secrets: ReadonlySet<string>;
  /** By default stderr. */
  readonly stream?: Output;
}

const LEVELS: Readonly<Record<Level, number>> = { error: 0, warn: 1, info: 2, debug: 3 };
const LEVEL_COLORS: Readonly<Record<Level, Color>> = {
  error: 'red',
  warn: 'yellow',
  info: 'green',
  debug: 'dim',
};
const MAX_FIELD_DEPTH = 5;

/** Writes readable lines to a terminal, and JSON lines to anything else. Each is written before the call returns. */
export function createLog({ level, secrets, stream = process.stderr }: LogOptions): Log {
  const screen = Screen.of(stream);
  const lines = new Writable({
    decodeStrings: false,
    write(line: string, _encoding, done): void {
      screen.print(line);
      done();
    },
  });
  const logger = winston.createLogger({
    level,
    levels: LEVELS,
    format: winston.format.printf((info) => {
      const entry = info as unknown as Entry;
      return screen.isTerminal ? readableLine(entry, screen) : jsonLine(entry);
    }),
    transports: new winston.transports.Stream({ stream: lines, eol: '' }),
  });
  const write = (entry: Entry): void => void logger.log({ ...entry });
  const repeats = new Repeats(write);

  function logWith(inherited: LogFields): Log {
    const at =
      (own: Level) =>
      (message: string, fields?: LogFields): void => {
        if (LEVELS[own] > LEVELS[level]) return;
        const entry = {
          level: own,
          message: redact(message, secrets),
          fields: cleanFields({ ...inherited, ...fields }, secrets, 0),
        };
        if (LEVELS[own] <= LEVELS.warn) repeats.add(entry);
        else write(entry);
      };
    return {
      debug: at('debug'),
      info: at('info'),
      warn: at('warn'),
      error: at('error'),
      child: (fields) => logWith({ ...inherited, ...fields }),
    };
  }
  return logWith({});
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

function jsonLine({ level, message, fields }: Entry): string {
  const own = { time: new Date().toISOString(), level, message };
  // These come first in the line, and no field replaces them.
  return printable(JSON.stringify({ ...own, ...fields, ...own }));
}

function readableLine({ level, message, fields }: Entry, screen: Screen): string {
  const { pipeline, ...others } = fields;
  const details = Object.entries(others).map(([name, value]) => {
    const isWord = typeof value === 'string' && /^[^\s"=]+$/.test(value);
    return screen.paint('dim', printable(`${name}=${isWord ? value : JSON.stringify(value)}`));
  });
  return [
    screen.paint('dim', new Date().toTimeString().slice(0, 'hh:mm:ss'.length)),
    screen.paint(LEVEL_COLORS[level], level.padEnd('error'.length)),
    printable(pipeline === undefined ? message : `${pipeline}: ${message}`),
    ...details,
  ].join(' ');
}
