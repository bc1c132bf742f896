/** Stores, lists and retires many letters, and prints how far the live heap grew from early to late in each. */
import { PlainMessage } from '../../../src/core/message.ts';
import { DeadLetters } from '../../../src/state/dead-letters.ts';
import { systemHost } from '../../../src/state/disk.ts';
import { recordingLog } from '../../support/log.ts';

const COUNT = 60_000;
/** Bad messages are rare, so their offsets are far apart. */
const GAP = 100_003;
const value = Buffer.alloc(1000);
const letters = await DeadLetters.open(systemHost, process.argv[2], {
  maxBytes: Infinity,
  log: recordingLog(),
});

let early = 0;
let heapGrowth = 0;
function measure(index) {
  if (index !== 15_000 && index !== 50_000) return;
  gc();
  const { heapUsed } = process.memoryUsage();
  if (index === 15_000) early = heapUsed;
  else heapGrowth = Math.max(heapGrowth, heapUsed - early);
}

for (let first = 0; first < COUNT; first += 1000) {
  measure(first);
  await letters.store(
    Array.from({ length: 1000 }, (_, index) => {
      const position = (first + index) * GAP;
      const message = new PlainMessage({ position, topic: 'orders', value });
      return { position: `orders/0@${position}`, message, reason: 'bad', time: 1 };
    }),
  );
}
let [listed, left] = [0, 0];
for await (const _ of letters.list()) measure(listed++);
await letters.retire(({ message }) => {
  measure(message.position / GAP);
  return message.position > 0;
});
for await (const _ of letters.list()) left++;
console.log(JSON.stringify({ listed, left, heapGrowth }));
