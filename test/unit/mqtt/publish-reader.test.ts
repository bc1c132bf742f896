import fc from 'fast-check';
import { generate, parser } from 'mqtt-packet';
import { expect, test } from 'vitest';
import { PublishReader } from '../../../connectors/mqtt/publish-reader.ts';

const publish = fc.record({
  cmd: fc.constant('publish'),
  topic: fc.constantFrom('a', 'plant/größe/1', 'x'.repeat(300)),
  qos: fc.constantFrom(0, 1, 1, 1, 2),
  dup: fc.boolean(),
  retain: fc.boolean(),
  messageId: fc.integer({ min: 1, max: 65_535 }),
  payload: fc.constantFrom(0, 1, 5, 200, 20_000).map((size) => 'ab'.repeat(size)),
  properties: fc.constantFrom(undefined, undefined, undefined, { contentType: 'x' }),
});

const plain = (packet) => ({ ...packet, payload: packet.payload?.toString() });

/** `lags` says after which chunks the library does not catch up, and `pauses` when the receiver takes nothing. */
function read(stream: Buffer, protocolVersion, { sizes = [], lags = [], pauses = [] } = {}) {
  const [packets, queued] = [[], []];
  const library = parser({ protocolVersion }).on('packet', (packet) => queued.push(packet));
  let [asked, direct] = [0, 0];
  const reader = new PublishReader(protocolVersion, {
    isReady: () => !pauses[asked++],
    receive(packet) {
      direct++;
      packets.push(packet);
    },
  });
  for (let at = 0, index = 0; at < stream.length; index++) {
    const size = sizes[index] ?? 65_536;
    library.parse(reader.filter(stream.subarray(at, at + size)));
    at += size;
    for (const packet of lags[index] ? [] : queued.splice(0)) {
      reader.noteRead();
      packets.push(packet);
    }
  }
  return { packets: [...packets, ...queued].map(plain), direct };
}

test("gives mqtt.js's own packets in their order, wherever chunks end and however far it lags", () => {
  const packets = fc.array(fc.oneof(publish, publish, publish, fc.constant({ cmd: 'pingresp' })));
  const pace = fc.record({
    sizes: fc.array(fc.constantFrom(1, 1, 2, 3, 30, 500, 30_000), { size: 'medium' }),
    lags: fc.array(fc.boolean()),
    pauses: fc.array(fc.boolean()),
  });
  const property = fc.property(fc.constantFrom(4, 5), packets, pace, (protocolVersion, sent, how) => {
    const stream = Buffer.concat(sent.map((packet) => generate(packet, { protocolVersion })));
    const expected = [];
    parser({ protocolVersion })
      .on('packet', (packet) => expected.push(plain(packet)))
      .parse(stream);
    expect(read(stream, protocolVersion, how).packets).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([4, 5])(
  'takes plain messages itself again once mqtt.js has caught up (version %i)',
  (protocolVersion) => {
    const one = generate(
      { cmd: 'publish', topic: 'a', qos: 1, messageId: 1, payload: 'x' },
      { protocolVersion },
    );
    const stream = Buffer.concat([one, generate({ cmd: 'pingresp' }), one, one, one]);
    expect(read(stream, protocolVersion, { sizes: [2 * one.length + 5] }).direct).toBe(3);
  },
);

test.each([
  [4, [0x30, 1, 0]],
  [4, [0x30, 3, 0, 2, 97]],
  [4, [0x32, 4, 0, 1, 97, 0]],
  [5, [0x30, 3, 0, 1, 97]],
])('leaves a PUBLISH that is cut short to mqtt.js (version %i, %j)', (version, bytes) => {
  const reader = new PublishReader(version, { isReady: () => true, receive: () => expect.unreachable() });
  const chunk = Buffer.of(...bytes, 0, 0);
  expect(reader.filter(chunk)).toEqual(chunk);
});
