import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { settingsScope } from '../../../src/core/settings.ts';
import { deephavenOptions } from '../../../src/deephaven/options.ts';

const directory = mkdtempSync(join(tmpdir(), 'options-'));
afterAll(() => rmSync(directory, { recursive: true }));

function parse(block) {
  const secrets = new Set<string>();
  return { ...settingsScope.run({ directory, secrets }, () => deephavenOptions.safeParse(block)), secrets };
}

test('defaults to an anonymous login on this machine', () => {
  expect(parse({}).data).toEqual({ url: 'grpc://localhost:10000', timeout: 30_000 });
});

test('conceals keys and header values, also from files', () => {
  writeFileSync(join(directory, 'key'), 'from-a-file\n');
  writeFileSync(join(directory, 'route'), 'blue\n');
  const { data, secrets } = parse({
    auth: { psk_file: 'key' },
    headers: { 'X-Key': 'abc', route_file: 'route' },
  });
  expect(data).toMatchObject({ auth: { psk: 'from-a-file' }, headers: { 'x-key': 'abc', route: 'blue' } });
  expect([...secrets].sort()).toEqual(['abc', 'blue', 'from-a-file']);
});

test.each([
  [{ url: 'http://localhost:10000' }, 'grpc:// or grpcs://'],
  [{ url: 'grpc://user:word@localhost' }, 'under auth'],
  [{ tls: { insecure_skip_verify: true } }, 'grpcs://'],
  [{ auth: { psk: 'a', username: 'b', password: 'c' } }, 'takes psk, or'],
  [{ auth: { username: 'b' } }, 'takes psk, or'],
  [{ auth: { psk: 'clé' } }, 'ASCII'],
  [{ headers: { Authorization: 'x' } }, 'the login uses'],
  [{ headers: { 'a b': 'x' } }, 'not a header name'],
  [{ headers: { a: 'x\r\nb: y' } }, 'one line'],
  [{ headers: { a_file: 'absent' } }, 'cannot be read'],
  [{ timeout: '0s' }, 'between'],
])('refuses %j', (block, message) => {
  expect(parse(block).error.issues).toMatchObject([{ message: expect.stringContaining(message) }]);
});
