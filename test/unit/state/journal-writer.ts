/** A process that appends numbered entries for ever, and prints each number once it is on disk. */
import { writeSync } from 'node:fs';
import { systemHost } from '../../../src/state/disk.ts';
import { Journal } from '../../../src/state/journal.ts';
import { rowsFromObjects } from '../../../src/table/rows.ts';
import { recordingLog } from '../../support/log.ts';

const [directory, headerJson] = process.argv.slice(2);
const header = JSON.parse(headerJson);
const journal = await Journal.open(systemHost, directory, {
  header,
  retentionMs: Infinity,
  log: recordingLog(),
  segmentBytes: 1500,
});
try {
  for (;;) {
    const next = journal.lastSequence + 1;
    const adds = rowsFromObjects(header.columns, [{ Id: next % 10, Text: next }]);
    writeSync(1, `${await journal.append({ adds, deletes: rowsFromObjects([], []) })}\n`);
  }
} catch (error) {
  writeSync(1, `${error.code}\n`);
  await journal.close();
}
