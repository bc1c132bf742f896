// One built checkout mapping one shape, in a process of its own, so that V8 has that checkout's flags and sees no other shape.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const [{ checkout, mapping, table, format, payloads, ends, chunk }] = await once(process, 'message');
const BATCH_MESSAGES = 100_000;
const importBuilt = (file) => import(pathToFileURL(join(checkout, 'dist', file)));

/** Release 0.1.0 has no bundle. */
async function importModules() {
  const modules = ['core/errors', 'core/limits', 'core/runtime', 'formats/index', 'table/batch'];
  const decoder = existsSync(join(checkout, 'dist/src/mapping/row-plan.js')) ? 'message-decoder' : 'mapper';
  modules.push('mapping/options', 'mapping/spec', `mapping/${decoder}`);
  return Object.assign({}, ...(await Promise.all(modules.map((module) => importBuilt(`src/${module}.js`)))));
}

const isBundled = existsSync(join(checkout, 'dist/bundle'));
const built = isBundled ? (await importBuilt('bundle/internals.cjs')).default : await importModules();
const { BadMessage, Batch, builtInFormats, DEFAULT_LIMITS: limits, NotReady, tableHeader } = built;

built.tuneRuntime();

function formatOf({ format: name, ...settings }, role) {
  const type = builtInFormats.find((each) => each.format === name);
  return type.create(type.options.parse(settings), { role, limits, log: console });
}

const positions = [
  built.bookkeepingColumn('KafkaTopic', 'string', 'topic'),
  built.bookkeepingColumn('KafkaPartition', 'int', 'meta.partition'),
  built.bookkeepingColumn('KafkaOffset', 'long', 'meta.offset'),
];
const spec = {
  table: { name: 'bench', update: 'replace', keys: table.kind === 'keyed' ? ['Id'] : [], ...table },
  columns: [...built.columnsOptions.parse(mapping.columns), ...(table.kind === 'keyed' ? [] : positions)],
  explode: mapping.explode && built.explodeOptions.parse(mapping.explode),
  deleteWhen: mapping.delete_when && built.conditionOptions.parse(mapping.delete_when),
  envelope: mapping.value?.envelope,
  key: formatOf({ format: 'text' }, 'key'),
  value: formatOf(format, 'value'),
  captures: [],
  limits,
};
const batch = new Batch(tableHeader(spec));

function chunkMapper() {
  const decoder = new built.MessageDecoder([spec]);
  return (messages, count) => {
    for (let next = 0; next < count; decoder.mappers[0].write(batch))
      next = decoder.readChunk(messages, next, count);
  };
}

/** Release 0.1.0 maps one message at a time. */
function messageMapper() {
  const mapper = new built.Mapper(spec);
  return (messages, count) => {
    for (let index = 0; index < count; index++) {
      try {
        mapper.map(messages[index], batch);
      } catch (error) {
        if (!(error instanceof BadMessage)) throw error;
      }
    }
  };
}

const map = built.MessageDecoder ? chunkMapper() : messageMapper();
const bytes = Buffer.from(payloads.buffer, payloads.byteOffset, payloads.length);
const shared = {
  topic: 'bench',
  partition: 0,
  received: 0,
  key: null,
  captures: {},
  header: () => undefined,
};
const views = Array.from({ length: chunk }, () => ({
  position: 0,
  value: { bytes, start: 0, end: 0 },
  ...shared,
}));

/** Gives the number of rows. */
function mapAll() {
  let rows = 0;
  for (let first = 0; first < ends.length; first += BATCH_MESSAGES) {
    const end = Math.min(first + BATCH_MESSAGES, ends.length);
    batch.clear();
    for (let next = first; next < end; ) {
      const count = Math.min(chunk, end - next);
      for (let index = 0; index < count; index++, next++) {
        views[index].position = next;
        views[index].value.start = next === 0 ? 0 : ends[next - 1];
        views[index].value.end = ends[next];
      }
      map(views, count);
    }
    // Release 0.1.0 leaves some of its string lookups until the batch is sent.
    for (const column of batch.columns) column.deduplicate?.();
    rows += batch.length;
  }
  return rows;
}

async function timeOnce() {
  const before = process.cpuUsage();
  try {
    const rows = mapAll();
    const { user, system } = process.cpuUsage(before);
    return { rows, nanos: (1000 * (user + system)) / ends.length };
  } catch (error) {
    if (!(error instanceof NotReady)) throw error;
    return error.ready.then(timeOnce);
  }
}

process.on('message', async () => process.send(await timeOnce()));
process.send('ready');
