import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createLog } from '../../../src/telemetry/log.ts';
import { printable, redact, showable } from '../../../src/telemetry/safe-text.ts';
import { recordingOutput } from './status.ts';

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] }));
afterEach(() => vi.useRealTimers());

function jsonLog(secrets = new Set()) {
  const stream = recordingOutput();
  const lines = () => stream.writes.map((line) => JSON.parse(line));
  return { log: createLog({ level: 'info', secrets, stream }), stream, lines };
}

test.each([
  ['hunter2-long', 'xhunter2-longx', 'x***x'],
  ['p@ss "w/rd"', 'a p%40ss%20%22w%2Frd%22 b "p@ss \\"w/rd\\""', 'a *** b "***"'],
  ['test', 'the latest login with test failed', 'the latest login with *** failed'],
  ['a', 'a table has a password: a, amqp://u:a@host/a', 'a table has a password: ***, amqp://u:***@host/a'],
  ['1', 'partition 1 at host:1, {"psk":"1"}', 'partition 1 at host:1, {"psk":"***"}'],
  ['', 'mqtt://user:un@known@host:1883/x, me@host', 'mqtt://user:***@host:1883/x, me@host'],
  ['.*(', 'a .*( b', 'a *** b'],
])('the secret %j is masked', (secret, text, masked) => {
  expect(redact(text, new Set([secret]))).toBe(masked);
});

test('a secret that begins with another, or that a cut would split, leaves nothing behind', () => {
  const secrets = new Set(['abcdefgh', 'abcdefgh-tail']);
  expect(redact('abcdefgh-tail', secrets)).toBe('***');
  expect(showable(`${'x'.repeat(994)}abcdefgh${'y'.repeat(9)}`, secrets)).toMatch(/^x{994}\*\*\*yy…$/);
});

test('control characters, escape sequences and bidi marks become visible', () => {
  expect(printable('a\n\x1b[2J\x9b\u202e\u2066\u2028\ud800 é東😀')).toBe(
    'a\\n\\u001b[2J\\u009b\\u202e\\u2066\\u2028\\ud800 é東😀',
  );
});

test('a JSON line has no secret and no raw control character, and its fields cannot forge its level', () => {
  const secrets = new Set();
  const { log, stream, lines } = jsonLog(secrets);
  secrets.add('added-later');
  const loop = {};
  loop.self = loop;
  log.debug('hidden');
  log.child({ pipeline: 'orders' }).info('100%s added-later\n\u202e', {
    level: 'forged',
    error: new Error('bad added-later'),
    deep: { list: [2n ** 63n, 'added-later'], bytes: Buffer.from('added-later') },
    loop,
  });
  expect(stream.writes[0]).toMatch(/^\{"time":"[ -~…]+\n$/);
  expect(lines()).toMatchObject([
    {
      level: 'info',
      message: '100%s ***\n\u202e',
      pipeline: 'orders',
      error: 'bad ***',
      deep: { list: ['9223372036854775808', '***'], bytes: '11 bytes' },
    },
  ]);
});

test('a terminal gets a readable line', () => {
  const stream = recordingOutput({ isTTY: true });
  createLog({ level: 'info', secrets: new Set(), stream }).warn('odd\x1b[2J', {
    pipeline: 'p',
    n: 1,
    why: 'a b',
  });
  expect(stream.writes[0].slice(9)).toBe('warn  p: odd\\u001b[2J n=1 why="a b"\n');
});

test('repeats are counted into one line for each window, and pipelines are kept apart', () => {
  const { log, lines } = jsonLog();
  for (let count = 0; count < 100; count++) {
    for (const pipeline of ['p1', 'p2']) log.warn('away', { pipeline });
  }
  expect(lines()).toMatchObject([{ pipeline: 'p1' }, { pipeline: 'p2' }]);
  vi.advanceTimersByTime(30_000);
  expect(lines().slice(2)).toMatchObject([{ repeated: 99 }, { repeated: 99 }]);
  vi.advanceTimersByTime(30_000);
  log.warn('away', { pipeline: 'p1' });
  expect(lines()).toHaveLength(5);
});

test('lines that differ only in numbers are written up to a point', () => {
  const { log, lines } = jsonLog();
  for (let partition = 0; partition < 64; partition++) log.error(`partition ${partition} is gone`);
  vi.advanceTimersByTime(30_000);
  expect(lines().slice(9)).toMatchObject([
    { message: 'partition 9 is gone' },
    { message: 'partition 63 is gone', repeated: 54 },
  ]);
});

test('nothing is lost when the process exits at once', async () => {
  const script = `
    import { createJiti } from 'jiti';
    const { createLog } = await createJiti(import.meta.url).import('./src/telemetry/log.ts');
    const log = createLog({ level: 'info', secrets: new Set() });
    for (let count = 0; count < 5000; count++) log.info('line', { count }), log.error('again');
    process.exit(0);`;
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    '--input-type=module',
    '-e',
    script,
  ]);
  const lines = stderr.trimEnd().split('\n');
  expect([stdout, lines.length]).toEqual(['', 5002]);
  expect(JSON.parse(lines.at(-1))).toMatchObject({ message: 'again', repeated: 4999 });
});
