import { mqttSource } from '../../../connectors/mqtt/index.ts';
import { scratchFolder } from '../../services/process.ts';
import { eventually } from '../../support/eventually.ts';
import { publishMqtt } from '../../support/mqtt.ts';
import { uniqueName } from '../../support/names.ts';
import { createSource, startRun } from '../../support/queue-intake.ts';

export async function startSubscribed(source, options = {}) {
  const earlier = source.log.lines.length;
  const run = startRun(source, options);
  const isSubscribed = () =>
    source.log.lines.slice(earlier).some(({ message }) => /^Subscribed/.test(message));
  await eventually(isSubscribed, { interval: 5 });
  return run;
}

/** One client id, with topics under its name. Each `make` is a new process with the same `state_dir`. */
export function clientOf(broker, options = {}, context = {}) {
  const id = uniqueName('mqtt');
  const stateDirectory = scratchFolder('state');
  const base = { url: broker.url, client_id: id, topics: `${id}/#`, ...options };
  return {
    id,
    stateDirectory,
    make: (more = {}, moreContext = {}) =>
      createSource(mqttSource, { ...base, ...more }, { stateDirectory, ...context, ...moreContext }),
    /** Returns only once the broker has handled it, also at QoS 0. */
    publish: (payload, how = {}, topic = 'a') =>
      publishMqtt(
        broker,
        [
          { topic: `${id}/${topic}`, payload, ...how },
          { topic: 'elsewhere', payload: '' },
        ],
        { protocolVersion: 4 },
      ),
  };
}
