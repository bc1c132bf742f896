// A source that reads each file in a folder as one message, and a format for `a=1;b=2`.
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export default ({ settings, PlainMessage }) => ({
  sources: [
    {
      type: 'spool',
      options: settings.section({ folder: settings.path, every: settings.duration.prefault('200ms') }),
      create: ({ folder, every }) => ({
        claims: [`the folder ${folder}`],
        async run(intake, signal) {
          const unacknowledged = new Map();
          const stream = intake.open({
            name: 'spool',
            // Called once the rows are in Deephaven and in the journal.
            async acknowledge(through) {
              for (const [name, position] of unacknowledged) {
                if (position > through) break;
                await rm(join(folder, name));
                unacknowledged.delete(name);
              }
            },
          });
          try {
            for (let position = 0; !signal.aborted; await sleep(every)) {
              const known = new Set(unacknowledged.keys());
              for (const name of (await readdir(folder)).filter((file) => !known.has(file)).sort()) {
                const value = await readFile(join(folder, name));
                unacknowledged.set(name, ++position);
                if (!stream.push(new PlainMessage({ position, topic: name, value }))) await intake.room();
              }
            }
          } finally {
            await stream.close('drain');
          }
        },
      }),
    },
  ],
  formats: [
    {
      format: 'pairs',
      options: settings.section({ separator: settings.text.default(';') }),
      parser:
        ({ separator }) =>
        (payload) =>
          new Map(
            payload
              .toString()
              .trim()
              .split(separator)
              .map((pair) => pair.split(/=(.*)/s, 2)),
          ),
    },
  ],
});
