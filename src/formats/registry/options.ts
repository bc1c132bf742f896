import type { z } from 'zod';
import { duration, secret, section, type TlsSettings, text, tls, url } from '../../core/settings.ts';

export interface RegistryOptions {
  readonly url: string;
  readonly auth?: { readonly username?: string; readonly password?: string; readonly token?: string };
  readonly tls?: TlsSettings;
  readonly timeout: number;
}

const auth: z.ZodType<RegistryOptions['auth']> = section(
  {
    username: text.optional().describe('User name or API key, for basic authentication.'),
    password: secret.optional().describe('Password or API secret, for basic authentication.'),
    token: secret.optional().describe('Bearer token.'),
  },
  ['password', 'token'],
).refine(
  ({ username, password, token }) => (token ? !username && !password : username && password),
  'needs either username and password, or token',
);

export const registryOptions: z.ZodType<RegistryOptions> = section({
  url: url('http', 'https').describe("The address of the registry's Confluent-compatible API."),
  auth: auth.optional().describe('Credentials: username and password, or token.'),
  tls: tls.optional().describe('Certificates for an https:// address.'),
  timeout: duration.default(10_000).describe('How long one request may take.'),
}).refine((block) => !block.tls || /^https:/i.test(block.url), {
  path: ['tls'],
  message: 'needs a url that starts with https://',
});

export const subjectOption: z.ZodType<string | undefined> = text
  .optional()
  .describe(
    'The registry subject that holds the newest schema and names the context of ids. Default: <topic>-value or <topic>-key.',
  );
