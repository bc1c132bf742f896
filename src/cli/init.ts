import { existsSync } from 'node:fs';
import { parse } from 'node:path';
import { unescape as decodePercents } from 'node:querystring';
import { builtIns } from '../app.ts';
import { parseConfig } from '../config/load.ts';
import { planPipelines } from '../config/planner.ts';
import { ConfigError, keyText } from '../config/problems.ts';
import { type Message, PlainMessage } from '../core/message.ts';
import { legalName } from '../table/names.ts';
import { createLog } from '../telemetry/log.ts';
import { type Draft, renderDraft } from './init/draft.ts';
import { Inference, PLACEHOLDER, type Planner } from './init/infer.ts';
import { peekSamples, readSamples } from './samples.ts';
import { counted, type Terminal } from './terminal.ts';

export interface InitOptions {
  readonly name?: string;
  readonly registry?: string;
  readonly wait: number;
}

const SAMPLES = 500;
const IS_URL = /^[a-z][a-z0-9+]*:\/\//i;
const ADDRESSES = 'kafka://host:9092/topic, mqtt://host/plant/# or amqp://host/vhost?queue=q';
const REGISTRY_PASSWORD = 'REGISTRY_PASSWORD';

export async function init(terminal: Terminal, address: string, options: InitOptions): Promise<boolean> {
  const isFile = !IS_URL.test(address);
  const name = options.name ?? nameFor(address, isFile);
  if (name !== legalName(name)) throw new Error(`--name must be a table's name, such as ${legalName(name)}`);
  const source = isFile ? sourceForFile(address, name) : sourceForUrl(address, name);
  const draft: Draft = { name, source, value: { format: 'bytes' }, columns: [PLACEHOLDER] };

  // The config names variables in place of the addresses' passwords, which are needed now.
  const variables = [...JSON.stringify(source).matchAll(/\$\{(\w+)/g)].map(([, variable]) => variable);
  const environment = { ...process.env };
  for (const variable of variables) environment[variable] = passwordIn(address) ?? environment[variable];
  environment[REGISTRY_PASSWORD] = passwordIn(options.registry ?? '') ?? environment[REGISTRY_PASSWORD];
  const { secrets } = terminal;
  const log = createLog({ level: 'warn', secrets });
  const plan: Planner = async (candidate) =>
    planPipelines(
      await parseConfig('init', renderDraft(candidate), { catalog: builtIns, environment, secrets }),
      log,
    )[0];

  const { source: broker } = await plan(draft).catch(blameAddress);
  if (!isFile) terminal.note('Looking at messages. None is consumed.');
  const messages = isFile ? await messagesIn(address) : await peekSamples(broker, SAMPLES, options.wait);
  if (!options.registry && !messages.some(({ value }) => value)) {
    throw new Error(
      isFile
        ? `${address} holds no message`
        : 'no message came; publish one while init runs, or raise --wait',
    );
  }
  const outcomes = await new Inference(draft, messages, plan, registryBlock(options.registry)).run();
  if (isFile) draft.sourceRemark = 'a guess: put your own broker and topic here';
  process.stdout.write(renderDraft(draft));
  const needed = variables.length > 0 ? ` Set ${variables.join(' and ')} before you run it.` : '';
  terminal.note(`This config follows from ${counted(messages.length, 'message')}.${needed}`);
  const rejections = outcomes.flatMap(({ rejection }) => rejection ?? []);
  if (rejections.length > 0)
    terminal.note(`It makes a dead letter of ${rejections.length}. The first: ${rejections[0].reason}`);
  return true;
}

/** The last word of the file's name, the queue or the topic. */
function nameFor(address: string, isFile: boolean): string {
  const afterHost = address.replace(/^.*?\/\/[^/?]*/, '');
  const subject = isFile
    ? parse(address).name
    : (/[?&]queue=([^&]+)/.exec(afterHost)?.[1] ?? afterHost.split('?')[0]);
  const word = decodePercents(subject)
    .split(/[/,]/)
    .findLast((level) => /^[^{]*[a-z]/i.test(level));
  return legalName((word ?? 'messages').replaceAll('$', '').slice(0, 80));
}

function sourceForUrl(address: string, name: string): Draft['source'] {
  // Read as it stands, part of such a password would be taken for a host or a topic, and be shown.
  if (/\/\/[^/?#]*[/?#].*@/.test(address))
    throw new Error('percent-encode / ? and # in a password (%2F, %3F, %23), and @ after the host (%40)');
  for (const { type, optionsFromUrl } of builtIns.sources) {
    const options = optionsFromUrl?.(address, name);
    if (options) return { type, ...options };
  }
  throw new Error(`the address must look like ${ADDRESSES}`);
}

/** The lines and keys of a config that nobody has seen would explain nothing. */
function blameAddress(error: unknown): never {
  if (!(error instanceof ConfigError)) throw error;
  const [{ path, message }] = error.problems;
  throw new Error(`${keyText(path.slice(2))} ${message}; an address looks like ${ADDRESSES}`);
}

function sourceForFile(path: string, name: string): Draft['source'] {
  if (!existsSync(path))
    throw new Error(`there is no such file, and a broker's address looks like ${ADDRESSES}`);
  return sourceForUrl(`kafka://localhost:9092/${name}`, name);
}

async function messagesIn(path: string): Promise<Message[]> {
  const values = await readSamples(path, { splitArray: true });
  return values.map((value, position) => new PlainMessage({ position, topic: '', value }));
}

function passwordIn(address: string): string | undefined {
  const password = /^[^/]*\/\/[^:/]*:([^/]*)@/.exec(address)?.[1];
  return password && decodePercents(password);
}

function registryBlock(address: string | undefined): Record<string, unknown> | undefined {
  if (address === undefined) return undefined;
  if (!URL.canParse(address)) throw new Error('--registry must be an address such as http://localhost:8081');
  const { origin, pathname, username } = new URL(address);
  const auth = username
    ? { username: decodePercents(username), password: `\${${REGISTRY_PASSWORD}}` }
    : undefined;
  return { url: origin + pathname.replace(/\/$/, ''), auth };
}
