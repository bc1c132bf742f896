import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { generate } from 'mqtt-packet';
import { expect, test } from 'vitest';
import { PayloadFile } from '../../../connectors/mqtt/payload-file.ts';
import { PayloadLimiter } from '../../../connectors/mqtt/payload-limiter.ts';
import { scratchFolder } from '../../services/process.ts';

const LARGE = 300_000;

/** Gives what passes, and each diverted payload by the number of its PUBLISH. */
function filtered(stream: Buffer, protocolVersion, chunkSizes: number[]) {
  const limiter = new PayloadLimiter(protocolVersion, 1000, () => {
    const pieces = [];
    return { write: (piece) => pieces.push(piece), finish: () => Buffer.concat(pieces).toString() };
  });
  const passed = [];
  for (let at = 0, index = 0; at < stream.length; index++) {
    const size = chunkSizes[index] ?? 65_536;
    passed.push(limiter.filter(stream.subarray(at, at + size)));
    at += size;
  }
  return { passed: Buffer.concat(passed), omissions: limiter.omissions };
}

test('only large payloads are diverted, wherever the chunks end', () => {
  const publish = fc.record({ qos: fc.constantFrom(0, 1), size: fc.constantFrom(0, 5, 200, 20_000, LARGE) });
  const chunkSizes = fc.array(fc.constantFrom(1, 1, 2, 3, 30, 20_000, LARGE, 3 * LARGE), { size: 'medium' });
  const cases = [fc.constantFrom(4, 5), fc.array(publish, { maxLength: 5 }), chunkSizes];
  const property = fc.property(...cases, (protocolVersion, messages, sizes) => {
    const payloads = messages.map(({ size }, index) => String(index).repeat(size));
    const streamOf = (texts) =>
      Buffer.concat(
        messages.flatMap(({ qos }, index) => {
          const packet = { topic: 'a/b', messageId: 7, qos, properties: { contentType: 'x' } };
          return [
            generate({ cmd: 'publish', ...packet, payload: texts[index] }, { protocolVersion }),
            generate({ cmd: 'pingresp' }),
          ];
        }),
      );
    const { passed, omissions } = filtered(streamOf(payloads), protocolVersion, sizes);
    expect(passed.equals(streamOf(payloads.map((text) => (text.length === LARGE ? '' : text))))).toBe(true);
    expect([...omissions]).toEqual(
      payloads.flatMap((text, index) => (text.length === LARGE ? [[index + 1, text]] : [])),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('properties that are too large are diverted too', () => {
  const packet = { cmd: 'publish', topic: 'a', messageId: 1, qos: 1, payload: '' };
  const properties = { userProperties: { a: Array(6).fill('x'.repeat(60_000)) } };
  const { passed } = filtered(generate({ ...packet, properties }, { protocolVersion: 5 }), 5, []);
  expect(passed).toEqual(generate(packet, { protocolVersion: 5 }));
});

test('a payload is kept once however often it comes, until its folder is full', () => {
  const folder = scratchFolder('payloads');
  const keep = (text = 'abc') => {
    const file = new PayloadFile(3, folder);
    file.write(Buffer.from(text));
    return file.finish().reason;
  };
  const [path] = /\S+$/.exec(keep());
  expect([keep().endsWith(path), readFileSync(path, 'utf8'), readdirSync(folder).length]).toEqual([
    true,
    'abc',
    1,
  ]);
  writeFileSync(join(folder, 'sparse'), '');
  truncateSync(join(folder, 'sparse'), 2 ** 30);
  expect(keep().endsWith(path)).toBe(true);
  expect(keep('xyz')).toMatch(/has 3 bytes.*could not be kept.*1GiB/);
});
