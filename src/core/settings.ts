// The building blocks of every options schema, so that all settings are written alike.
import { AsyncLocalStorage } from 'node:async_hooks';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { unescape as decodePercents } from 'node:querystring';
import { z } from 'zod';
import { describeError } from './errors.ts';
import { Numeral } from './types.ts';

export interface SettingsScope {
  /** Paths are relative to this folder. */
  readonly directory: string;
  /** Collects every secret that is read, so that output can be cleared of them. */
  readonly secrets: Set<string>;
}

/** Zod passes no context to transforms, so the loader parses inside this scope. */
export const settingsScope: AsyncLocalStorage<SettingsScope> = new AsyncLocalStorage();

function asWritten(value: unknown): unknown {
  if (value instanceof Numeral) return value.text;
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
}

function asNumber(value: unknown): unknown {
  const written = asWritten(value);
  return typeof written === 'string' && /^-?\d[\d_]*(\.\d+)?(e\+?\d+)?$/i.test(written)
    ? Number(written.replaceAll('_', ''))
    : value;
}

/** Text, also where YAML took it for a number: `password: 0123`. */
export const text = z.preprocess(asWritten, z.string().min(1, 'must not be empty'));

/** A whole number, also when `${X}` made it text. */
export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  return z.preprocess(asNumber, z.int().min(min).max(max));
}

const FLAG_WORDS: ReadonlyMap<string, boolean> = new Map([
  ...['true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', 'no', 'off'].map((word) => [word, false] as const),
]);

export const flag = z.preprocess(
  (value) => FLAG_WORDS.get(String(value).toLowerCase()) ?? value,
  z.boolean(),
);

/** A list, which may be written as its only element. */
export function list<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z
    .preprocess(
      (value) => (value === undefined || Array.isArray(value) ? value : [value]),
      z.array(item).min(1, 'must not be empty'),
    )
    .meta({ singleItemAllowed: true });
}

function quantity(units: Readonly<Record<string, number>>, examples: string): z.ZodType<number> {
  const pattern = new RegExp(`^(\\d+(?:\\.\\d+)?) ?(${Object.keys(units).join('|')})$`);
  const problem = `must be a number with a unit, such as ${examples}`;
  return z
    .string({ error: (issue) => (issue.input === undefined ? undefined : problem) })
    .regex(pattern, problem)
    .transform((written) => {
      const [, amount, unit] = pattern.exec(written) ?? [];
      return Math.round(Number(amount) * units[unit]);
    });
}

/** Gives milliseconds. */
export const duration = quantity({ ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 }, '500ms, 5s, 10m, 2h or 7d');

/** Gives bytes. */
export const size = quantity(
  { B: 1, kB: 1e3, KB: 1e3, MB: 1e6, GB: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 },
  '512KiB, 16MiB or 1GiB',
);

/** Gives an absolute path. */
export const path = text.transform((written) => resolve(settingsScope.getStore()?.directory ?? '.', written));

/** A path in the config that gives the file's text. */
export const fileText = path.transform((file, context) => {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    context.addIssue({ code: 'custom', message: `cannot be read: ${describeError(error)}` });
    return z.NEVER;
  }
});

/** Keeps a value out of logs, errors and tables. */
export function conceal(value: string): string {
  settingsScope.getStore()?.secrets.add(value);
  return value;
}

/** Text that never appears in output. Name it in `section`, so that it can come from a file too. */
export const secret = text.transform(conceal);

/** An address with one of the given schemes. A password in it is concealed. */
export function url(...schemes: string[]): z.ZodType<string> {
  const problem = `must be an address that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`;
  return text.transform((written, context) => {
    const parsed = URL.canParse(written) ? new URL(written) : undefined;
    if (!parsed?.hostname || !schemes.includes(parsed.protocol.slice(0, -1))) {
      const hint = written.includes('@') ? '; percent-encode any # / ? or @ in its password' : '';
      context.addIssue({ code: 'custom', message: problem + hint });
      return z.NEVER;
    }
    if (parsed.password) conceal(decodePercents(conceal(parsed.password)));
    return written;
  });
}

/** A block that refuses unknown keys. Each key in `secrets` may be given as `<key>_file` instead. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
  secrets: readonly (keyof Shape & string)[] = [],
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const keys = Object.keys(shape);
  const block = z.strictObject(shape, {
    error: ({ code, input }) => {
      // Not shown as it is: the loader makes a suggestion from these keys.
      if (code === 'unrecognized_keys') return keys.join(' ');
      return typeof input === 'string'
        ? `must be a block of \`key: value\` lines; its keys are ${keys.join(', ')}`
        : undefined;
    },
  });
  if (secrets.length === 0) return block;
  return z
    .preprocess((written, context) => readSecretFiles(written, secrets, context), block)
    .meta({ secretKeys: secrets });
}

function readSecretFiles(written: unknown, secrets: readonly string[], context: z.RefinementCtx): unknown {
  if (typeof written !== 'object' || written === null || Array.isArray(written)) return written;
  const block: Record<string, unknown> = { ...written };
  for (const key of secrets) {
    const fileKey = `${key}_file`;
    if (!(fileKey in block)) continue;
    const contents = fileText.safeParse(block[fileKey]);
    const problem = key in block ? `cannot be given together with ${key}` : contents.error?.issues[0].message;
    if (problem) context.addIssue({ code: 'custom', path: [fileKey], message: problem });
    // Editors and `echo` end a file with a line break, which is no part of the secret.
    block[key] = contents.data?.replace(/[\r\n]+$/, '');
    delete block[fileKey];
  }
  return block;
}

/** Named as `tls.connect` names them. */
export interface TlsSettings {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly servername?: string;
  readonly rejectUnauthorized: boolean;
}

export const tls: z.ZodType<TlsSettings> = section({
  ca_file: fileText.optional().describe("PEM certificates to trust in place of Node's own."),
  cert_file: fileText.optional().describe('PEM client certificate, for mutual TLS.'),
  key_file: fileText.optional().describe('PEM private key of cert_file.'),
  server_name: text.optional().describe("The name to expect in the server's certificate."),
  insecure_skip_verify: flag.default(false).describe('Accept any certificate. For trials only.'),
})
  .refine((block) => !block.cert_file === !block.key_file, 'needs both cert_file and key_file, or neither')
  .transform((block) => ({
    ca: block.ca_file,
    cert: block.cert_file,
    key: block.key_file,
    servername: block.server_name,
    rejectUnauthorized: !block.insecure_skip_verify,
  }));
