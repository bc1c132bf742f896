import { describe } from 'vitest';
import { testCases } from './support.ts';

const fromKey = { key: 'json', columns: { Id: { type: 'int', from: 'key.id' }, v: 'int' } };
const tombstone = { key: '{"id":7}', value: null };

describe('keys and deletes', () =>
  testCases({
    'two spellings of a decimal key': {
      config: { keys: ['p'], columns: { p: 'decimal', v: 'int' } },
      messages: ['{"p":"61.5","v":1}', '{"p":"61.5000","v":2}', '{"p":100.0,"v":3}', '{"p":1e2,"v":4}'],
      rows: [
        { p: '61.5', v: 2 },
        { p: '100', v: 4 },
      ],
    },
    'a null or absent key': {
      config: { keys: ['id'], columns: { id: 'int', v: 'int' } },
      messages: ['{"id":null}', '{"v":1}'],
      refused: [/^id: value.id is null, but a key needs a value/, /^id: value.id is absent/],
    },
    'a tombstone deletes its key': {
      config: { ...fromKey, keys: ['Id'] },
      messages: [tombstone],
      deletes: [{ Id: 7 }],
    },
    'a tombstone is skipped on other tables': { config: fromKey, messages: [tombstone] },
    'a tombstone, where keys come from the value': {
      config: { keys: ['id'], columns: { id: { type: 'int', default: 0 } } },
      messages: ['{"id":1}', tombstone],
      rows: [{ id: 1 }],
      refused: [/^id: a message with no value asks for a delete, but the key comes from value.id/],
    },
    "a tombstone does not see the last message's value": {
      config: { key: 'json', keys: ['id'], columns: { id: { type: 'int', from: ['value.id', 'key.id'] } } },
      messages: ['{"id":1}', tombstone],
      rows: [{ id: 1 }],
      deletes: [{ id: 7 }],
    },
    'a cleared retained message, under a where on topic and value': {
      config: {
        captures: ['device'],
        keys: ['Device'],
        where: { 'topic.device': { not: 'b' }, 'value.v': { gt: 0 } },
        columns: { Device: { type: 'string', from: 'topic.device' }, v: 'int' },
      },
      messages: [
        { captures: { device: 'a' }, value: null },
        { captures: { device: 'b' }, value: null },
      ],
      deletes: [{ Device: 'a' }],
    },
    'a delete needs only its keys': {
      config: {
        keys: ['id'],
        delete_when: { 'value.status': 'retired' },
        columns: { id: 'int', v: { type: 'int', required: true } },
      },
      messages: ['{"id":1,"status":"retired"}', '{"v":"bad","id":2,"status":"retired"}'],
      deletes: [{ id: 1 }, { id: 2 }],
    },
  }));

const meter = { keys: ['id'], columns: { id: 'string', w: 'int', v: 'int' } };
const partial = [
  '{"id":"a","w":5,"v":230}',
  '{"id":"a","w":6}',
  '{"id":"b","w":5,"v":230}',
  '{"id":"b","v":null}',
];

const home = {
  format: 'text',
  captures: ['device', 'what'],
  keys: ['Device'],
  update: 'merge',
  columns: {
    Device: { type: 'string', from: 'topic.device' },
    Temp: { type: 'double', from: 'value', when: { 'topic.what': 'temp' } },
    On: { type: 'boolean', from: 'value', when: { 'topic.what': 'power' } },
    Unit: { type: 'string', from: 'headers.unit', default: 'C', when: { 'topic.what': 'temp' } },
  },
};
const on = (what: string, value, device = 'lamp') => ({ captures: { device, what }, value });

describe('merge', () =>
  testCases({
    'keeps what a partial update leaves out': {
      config: { ...meter, update: 'merge' },
      messages: partial,
      rows: [
        { id: 'a', w: 6, v: 230 },
        { id: 'b', w: 5, v: null },
      ],
    },
    'unlike replace': {
      config: meter,
      messages: partial,
      rows: [
        { id: 'a', w: 6, v: null },
        { id: 'b', w: null, v: null },
      ],
    },
    'one value on each topic': {
      config: home,
      messages: [on('temp', '21.5'), on('power', 'ON'), on('power', 'off', 'fan')],
      rows: [
        { Device: 'lamp', Temp: 21.5, On: true, Unit: 'C' },
        { Device: 'fan', Temp: null, On: false, Unit: null },
      ],
    },
    'an empty payload clears its column, and creates no row': {
      config: home,
      messages: [on('temp', '21.5'), on('power', 'ON'), on('power', null), on('power', null, 'fan')],
      rows: [{ Device: 'lamp', Temp: 21.5, On: null, Unit: 'C' }],
    },
    'a topic that no when matches is skipped unread': {
      config: home,
      messages: [on('photo', Buffer.of(0xff, 0xd8)), on('photo', null)],
    },
    'a topic that only delete_when matches': {
      config: { ...home, delete_when: { 'topic.what': 'removed' } },
      messages: [on('removed', '1'), on('removed', null, 'fan'), on('photo', Buffer.of(0xff), 'door')],
      deletes: [{ Device: 'lamp' }, { Device: 'fan' }],
    },
    'a when on the value': {
      config: {
        keys: ['Id'],
        update: 'merge',
        key: 'json',
        columns: { Id: fromKey.columns.Id, T: { type: 'int', from: 'value.v', when: { 'value.kind': 't' } } },
      },
      messages: [
        { key: '{"id":1}', value: '{"kind":"t","v":5}' },
        { key: '{"id":2}', value: '{"kind":"h","v":6}' },
        tombstone,
      ],
      rows: [{ Id: 1, T: 5 }],
      deletes: [{ Id: 7 }],
    },
  }));

const versioned = {
  keys: ['id'],
  version: 'n',
  delete_when: { 'value.gone': true },
  columns: { id: 'int', n: 'long' },
};

describe('version', () =>
  testCases({
    'a lower one neither replaces nor deletes': {
      config: versioned,
      messages: ['{"id":1,"n":5}', '{"id":1,"n":4}', '{"id":1,"n":3,"gone":true}'],
      rows: [{ id: 1, n: 5n }],
    },
    'a row needs one, and a delete does not': {
      config: versioned,
      messages: ['{"id":1}', '{"id":2,"n":5}', '{"id":2,"gone":true}', '{"id":3,"n":"x","gone":true}'],
      deletes: [{ id: 2 }, { id: 3 }],
      refused: [/^n: value.n is absent, but the version needs a value/],
    },
  }));
