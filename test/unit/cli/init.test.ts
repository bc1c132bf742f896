import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { init } from '../../../src/cli/init.ts';

async function initFrom(address, options = {}) {
  const notes = [];
  const terminal = { secrets: new Set(), note: (line) => notes.push(line) };
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await init(terminal, address, { wait: 0, name: 'p', ...options });
    return { ...parse(write.mock.calls[0][0]).pipelines.p, notes };
  } finally {
    write.mockRestore();
  }
}

function fileOf(content) {
  const folder = mkdtempSync(join(tmpdir(), 'init-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'samples'), content);
  return join(folder, 'samples');
}

const linesOf = (values) => fileOf(values.map((value) => JSON.stringify(value)).join('\n'));

test.each([
  ['a cut line', '{"a":1}\n{"a":2,"b\n{"a":3}\n'],
  ["a tool's remark", 'Processed 2 messages\n{"a":1}\n{"a":3}\n'],
  ['a bare value', '{"a":1}\n5\n{"a":3}\n'],
  ['a line that is not UTF-8', Buffer.from('{"a":1}\n{"a":"é"}\n{"a":3}\n', 'latin1')],
])('%s among records is a bad message, and shapes no column', async (_, content) => {
  const { value, columns, notes } = await initFrom(fileOf(content));
  expect({ value, columns }).toEqual({ value: { format: 'json' }, columns: { a: 'long' } });
  expect(notes.at(-1)).toContain('a dead letter of 1');
});

test('a word among bare numbers is text', async () => {
  expect((await initFrom(fileOf('21.5\nON\n3\n'))).value).toEqual({ format: 'json_or_text' });
});

test.each([
  [
    'names that keep changing',
    Array.from({ length: 30 }, (_, index) => ({ rates: { [`K${index}`]: 1.5 } })),
    { rates: 'map<string, double>' },
  ],
  ['names that are addresses', [{ hosts: { '10.0.0.1': { up: true } } }], { hosts: 'json' }],
  [
    'tuples',
    [
      ['BTC', 1.5],
      ['ETH', 2],
    ],
    { value_0: { type: 'string', from: 'value[0]' }, value_1: { type: 'double', from: 'value[1]' } },
  ],
  [
    'CloudEvents',
    [{ specversion: '1.0', id: 'a', type: 't', source: '/s', data: { n: 1 } }],
    expect.objectContaining({ n: 'long', event_type: { type: 'string', from: 'envelope.type' } }),
  ],
])('the columns of %s', async (_, values, columns) => {
  expect((await initFrom(linesOf(values))).columns).toEqual(columns);
});

test.each([
  ['[\n {"a": 1},\n]\n', /invalid JSON at byte 13/],
  ['// orders\n{\n "a": 1\n}\n', /invalid JSON at byte 0/],
  [Buffer.from('\ufeff{"a":1}', 'utf16le'), /save it as UTF-8/],
])('a file that cannot be split into messages is refused (%#)', async (content, cause) => {
  await expect(initFrom(fileOf(content))).rejects.toThrow(cause);
});

test.each([
  ['kafka://me:hun/ter2@127.0.0.1/t', /^percent-encode/],
  ['mqtt://me:hun#ter2@127.0.0.1/t', /^percent-encode/],
  ['kafak://me:hunter2@127.0.0.1/t', /^the address must look like/],
  ['kafka:/me:hunter2@127.0.0.1/t', /^there is no such file/],
  ['kafka://me:hunter2@127.0.0.1', /^source needs topics.*kafka:\/\/host:9092\/topic/],
])('%s is refused without its password', async (address, cause) => {
  const { message } = await initFrom(address).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).not.toMatch(/hun|ter2/);
});

test('a --name that no table can have is refused with one that it can', async () => {
  await expect(initFrom(linesOf([1]), { name: 'my table' })).rejects.toThrow('such as my_table');
});
