import { z } from 'zod';
import { conceal, duration, fileText, secret, section, text, tls, url } from '../core/settings.ts';

const HEADER_TEXT = /^[ -~]+$/;
const HEADER_TEXT_PROBLEM = 'must be one line of ASCII text, since it travels in a header';
const headerSecret = secret.refine((value) => HEADER_TEXT.test(value), HEADER_TEXT_PROBLEM);

const AUTH_FORMS: readonly string[] = ['', 'psk', 'password username', 'type', 'token type'];

const auth = section(
  {
    psk: z
      .preprocess((written) => (written === '' ? undefined : written), headerSecret.optional())
      .optional()
      .describe("The server's pre-shared key. An empty one logs in anonymously."),
    username: text.optional().describe('The user, for basic authentication.'),
    password: secret.optional().describe('The password of username.'),
    type: text
      .refine((name) => /^[!-~]+$/.test(name), 'must be ASCII text without spaces')
      .optional()
      .describe("The authentication type of one of the server's own handlers."),
    token: headerSecret.optional().describe('What the handler named by type expects.'),
  },
  ['psk', 'password', 'token'],
).refine(
  (block) => AUTH_FORMS.includes(Object.keys(block).sort().join(' ')),
  'takes psk, or username and password, or type and token',
);

const RESERVED_HEADER = /^(authorization|connection|content-type|host|te|upgrade|grpc-.*|.*-bin)$/;

function headerProblem(name: string, value: string): string | undefined {
  if (!/^[a-z0-9_.-]+$/.test(name)) return 'is not a header name; use letters, digits, - _ and .';
  if (RESERVED_HEADER.test(name)) return 'is a header that gRPC or the login uses; remove it';
  return HEADER_TEXT.test(value) ? undefined : HEADER_TEXT_PROBLEM;
}

const headers = z.record(z.string(), text).transform((written, context) => {
  const values: Record<string, string> = {};
  for (const [key, given] of Object.entries(written)) {
    const file = key.endsWith('_file') ? fileText.safeParse(given) : undefined;
    const name = key.replace(/_file$/, '').toLowerCase();
    values[name] = conceal(file?.data?.trim() ?? given);
    const problem = file?.error?.issues[0].message ?? headerProblem(name, values[name]);
    if (problem) context.addIssue({ code: 'custom', path: [key], message: problem });
  }
  return values;
});

export const deephavenOptions = section({
  url: url('grpc', 'grpcs')
    .refine((address) => !address.includes('@'), 'must not hold credentials; put them under auth')
    .default('grpc://localhost:10000')
    .describe("The server's address. grpcs:// turns TLS on."),
  auth: auth.optional().describe('How to log in. Absent means anonymous.'),
  tls: tls.optional().describe('Certificates for a grpcs:// address.'),
  headers: headers
    .optional()
    .describe('Headers for a proxy, sent with every call. NAME_file reads the value from a file.'),
  timeout: duration
    .refine((milliseconds) => milliseconds > 0 && milliseconds <= 864e5, 'must be between 1ms and 1d')
    .prefault('30s')
    .describe('How long a call may go without an answer. Setup scripts have no limit.'),
}).refine((block) => !block.tls || /^grpcs:/i.test(block.url), {
  path: ['tls'],
  message: 'has no effect on a grpc:// address; start the url with grpcs://',
});

export type DeephavenOptions = z.output<typeof deephavenOptions> & {
  /** What `${X}` put into the setup script, which its errors must not show. */
  readonly setupValues?: readonly string[];
};
