import { BridgeError } from '../core/errors.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::([-?])([^}]*))?\})?/g;

/** Replaces `${X}`, `${X:-default}` and `${X:?why}`, and adds each value to `used`. `$${` gives a literal `${`. */
export function substitute(written: string, environment: Environment, used: string[]): string {
  const bare = /^\$([A-Z_][A-Z\d_]+)$/.exec(written)?.[1];
  if (bare && environment[bare] !== undefined) throw unusable(`a variable needs braces: write \${${bare}}`);
  return written.replace(REFERENCE, (whole, name?: string, operator?: string, argument?: string) => {
    if (whole === '$${') return '${';
    if (name === undefined) {
      throw unusable(
        `has a malformed variable; write \${NAME}, \${NAME:-default}, or $\${ for a literal \${`,
      );
    }
    const value = operator === '-' ? environment[name] || argument || '' : environment[name];
    if (value === undefined || (operator === '?' && value === '')) {
      const fix = argument || `set it, or give a default as \${${name}:-default}`;
      throw unusable(`needs the environment variable ${name}: ${fix}`);
    }
    used.push(value);
    return value;
  });
}

function unusable(message: string): BridgeError {
  return new BridgeError('CONFIG_VARIABLE', message, { retry: false });
}
