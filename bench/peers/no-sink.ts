/** The bridge's client library with nothing behind it: it only acknowledges. Prints the seconds that all would take when warm. */
import { connect as connectAmqp } from 'amqplib';
import { connect as connectMqtt } from 'mqtt';

const { broker, url, name, messages, window } = JSON.parse(process.argv[2]);
const ACKNOWLEDGE_EVERY = 1000;
/** As in the referee. */
const WARM_SHARE = 0.3;
const untimed = Math.floor(messages * WARM_SHARE);

let received = 0;
let firstAt = 0;

function count(acknowledgeAll: () => void): void {
  if (received++ === untimed) firstAt = performance.now();
  if (received % ACKNOWLEDGE_EVERY === 0) acknowledgeAll();
  if (received < messages) return;
  console.log(((performance.now() - firstAt) / 1000) * (messages / (messages - untimed)));
  process.exit();
}

if (broker === 'mqtt') {
  const properties = { receiveMaximum: window };
  const client = connectMqtt(url, { protocolVersion: 5, clientId: name, clean: false, properties });
  const deferred = new Error('An error keeps the client from writing a PUBACK of its own.');
  const pubacks: number[] = [];
  client.handleMessage = ({ messageId }, done) => {
    pubacks.push(0x40, 2, messageId >> 8, messageId & 0xff);
    count(() => client.stream.write(Buffer.from(pubacks.splice(0))));
    done(deferred);
  };
} else {
  const channel = await (await connectAmqp(url, { noDelay: true })).createChannel();
  await channel.prefetch(window);
  await channel.consume(name, (message) => count(() => channel.ack(message, true)));
}
