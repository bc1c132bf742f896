import { beforeAll, describe, expect, test } from 'vitest';
import type { Mosquitto } from '../../services/mosquitto.ts';
import { sharedMosquitto } from '../../services/shared.ts';
import { eventually } from '../../support/eventually.ts';
import { publishMqtt } from '../../support/mqtt.ts';
import { numbered, startRun } from '../../support/queue-intake.ts';
import { clientOf, startSubscribed } from './support.ts';

let mosquitto: Mosquitto;
beforeAll(async () => {
  mosquitto = await sharedMosquitto();
});

const KEYED = { tableKind: 'keyed' };
const RETAINED_0 = { retain: true, qos: 0 };
const RETAINED_1 = { retain: true, qos: 1 };

/** Runs a new process until it has read the retained messages, then through `work`, and gives what it took. */
async function runOnce(client, work = async () => {}) {
  // Retained while the bridge is away, so that it comes only with a SUBSCRIBE.
  const signal = `signal ${Math.random()}`;
  await client.publish(signal, RETAINED_0, 'z');
  const run = startRun(client.make(), { eager: true });
  await eventually(() => run.texts().includes(signal), { interval: 10, timeout: 10_000 });
  await work();
  await client.publish('signal last', {}, 'y');
  await eventually(() => run.texts().includes('signal last'), { interval: 10 });
  await run.stop();
  return run.texts().filter((text) => !text?.startsWith('signal'));
}

describe.each(['5', '3.1.1'])('a keyed table on MQTT %s', (version) => {
  test('gets what was retained at QoS 0 while it was away, also when a value returns', async () => {
    const client = clientOf(mosquitto, { version }, KEYED);
    await client.publish('Online', RETAINED_0);
    expect(await runOnce(client)).toEqual(['Online']);
    await client.publish('Offline', RETAINED_0);
    expect(await runOnce(client, () => client.publish('Online', RETAINED_0))).toEqual(['Offline', 'Online']);
    await client.publish('Offline', RETAINED_0);
    expect(await runOnce(client)).toEqual(['Offline']);
  });

  test('does not get an unchanged retained message again, which another topic of its row may have followed', async () => {
    const client = clientOf(mosquitto, { version }, KEYED);
    await client.publish('first', RETAINED_0);
    expect(await runOnce(client, () => client.publish('second', RETAINED_0, 'b'))).toEqual([
      'first',
      'second',
    ]);
    expect(await runOnce(client)).toEqual([]);
  });

  test.each(version === '5' ? [0, 1] : [1])(
    'keeps a message that followed one retained at QoS %i',
    async (qos) => {
      const client = clientOf(mosquitto, { version }, KEYED);
      const work = async () => {
        await client.publish('old', { retain: true, qos });
        await client.publish('new', { qos });
      };
      expect(await runOnce(client, work)).toEqual(['old', 'new']);
      expect(await runOnce(client)).toEqual([]);
      await client.publish('newest');
      expect(await runOnce(client)).toEqual(['newest']);
    },
  );

  test('gets a retained value that is published again', async () => {
    const client = clientOf(mosquitto, { version }, KEYED);
    await client.publish('Online', RETAINED_1);
    await runOnce(client);
    const work = async () => {
      await client.publish('Offline');
      await client.publish('Online', RETAINED_1);
    };
    expect(await runOnce(client, work)).toEqual(['Offline', 'Online']);
  });

  test('reads the retained messages only after a backlog of older ones', async () => {
    const client = clientOf(mosquitto, { version, window: 20 }, KEYED);
    await runOnce(client);
    const backlog = numbered(70).map((payload) => ({ topic: `${client.id}/a`, payload }));
    await publishMqtt(mosquitto, backlog);
    await client.publish('newest', RETAINED_0);
    const run = startRun(client.make());
    await run.received(20);
    const acknowledgeSlowly = () => {
      run.acknowledge();
      return run.texts().includes('newest');
    };
    await eventually(acknowledgeSlowly, { interval: 150, timeout: 10_000 });
    expect(run.texts()).toEqual([...numbered(70), 'newest']);
  });

  test('gets every retained message again under a new client id', async () => {
    const client = clientOf(mosquitto, { version }, KEYED);
    await client.publish('Online', RETAINED_1);
    await runOnce(client);
    const renamed = { ...client, make: () => client.make({ client_id: `${client.id}_new` }) };
    expect(await runOnce(renamed)).toEqual(['Online']);
  });

  test('gets a retained message again if it was never written', async () => {
    const client = clientOf(mosquitto, { version }, KEYED);
    await client.publish('Online', RETAINED_0);
    const first = startRun(client.make());
    await first.received(1);
    expect(await runOnce(client)).toEqual(['Online']);
  });
});

describe.each(['5', '3.1.1'])('an append table on MQTT %s', (version) => {
  test('with retained: always gets them on each connection', async () => {
    const client = clientOf(mosquitto, { version, retained: 'always' });
    await client.publish('kept', RETAINED_1);
    expect([await runOnce(client), await runOnce(client)]).toEqual([['kept'], ['kept']]);
  });

  test('with retained: never gets only what is published later', async () => {
    const client = clientOf(mosquitto, { version, retained: 'never' });
    await client.publish('before', RETAINED_1);
    const run = await startSubscribed(client.make());
    await client.publish('after', RETAINED_1);
    await run.received(1);
    expect(run.texts()).toEqual(['after']);
  });
});
