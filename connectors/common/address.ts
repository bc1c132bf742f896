import { unescape as decodePercents } from 'node:querystring';

export interface Login {
  readonly username?: string;
  readonly password?: string;
}

/** A broker's URL, taken apart. */
export interface Address extends Login {
  readonly url: URL;
  readonly host: string;
  readonly port: number;
  readonly secure: boolean;
  /** `host:port`, which is safe to print. */
  readonly label: string;
}

export interface Scheme {
  readonly port: number;
  readonly secure: boolean;
}

export function parseAddress(written: string, schemes: Readonly<Record<string, Scheme>>): Address {
  const url = new URL(written);
  const scheme = schemes[url.protocol.slice(0, -1)];
  const port = Number(url.port || scheme.port);
  return {
    url,
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port,
    secure: scheme.secure,
    label: `${url.hostname.toLowerCase()}:${port}`,
    username: decodePercents(url.username) || undefined,
    password: decodePercents(url.password) || undefined,
  };
}

/** The login of a URL as options for a config file, with a variable in place of the password. */
export function loginOptions({ username, password }: Login, variable: string): Login {
  return { ...(username && { username }), ...(password && { password: `\${${variable}}` }) };
}
