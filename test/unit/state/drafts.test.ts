import { expect, test } from 'vitest';
import { Inbox } from '../../../src/state/journal/inbox.ts';
import { readJsonFile } from '../../../src/state/json-file.ts';
import { Machine } from './machine.ts';

test.each([
  ['a JSON file', '/state', (host) => readJsonFile(host, '/state/a.json')],
  ["the journal's inbox", '/state/inbox', (host) => new Inbox(host, '/state').waiting()],
])(
  'the draft that a kill has left beside %s goes once no live process can own it',
  async (_, folder, read) => {
    const machine = new Machine();
    const host = machine.start();
    await host.disk.makeDirectory(folder);
    for (const name of ['a.json.1f.draft', 'a.json.copy']) await host.disk.create(`${folder}/${name}`, []);
    await read(host);
    expect(await host.disk.list(folder)).toEqual(['a.json.1f.draft', 'a.json.copy']);
    machine.now += 61_000;
    await read(host);
    expect(await host.disk.list(folder)).toEqual(['a.json.copy']);
  },
);
