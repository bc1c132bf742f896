import { createRequire } from 'node:module';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { ZodType } from 'zod';
import { ConfigError } from '../config/problems.ts';
import { describeError } from '../core/errors.ts';
import { duration, integer } from '../core/settings.ts';
import { Terminal } from './terminal.ts';

const { version, description } = createRequire(import.meta.url)('#package');
const terminal = new Terminal();

function parsedBy(schema: ZodType<number>): (written: string) => number {
  return (written) => {
    const { data, error } = schema.safeParse(written);
    if (error) throw new InvalidArgumentError(error.issues[0].message);
    return data;
  };
}

function waitOption(byDefault: string): Option {
  return new Option('--wait <duration>', 'how long to wait for a first message')
    .argParser(parsedBy(duration))
    .default(duration.parse(byDefault), byDefault);
}

/** A command resolves to whether all went well. Each is imported when called, which keeps start-up short. */
async function finish(command: Promise<boolean>): Promise<never> {
  const succeeded = await command.catch((error: unknown) => {
    for (const line of error instanceof ConfigError ? error.lines : [describeError(error)])
      terminal.note(line);
    return false;
  });
  await terminal.flush();
  // A plug-in or a connection that never answers must not keep the process alive.
  process.exit(succeeded ? 0 : 1);
}

const program = new Command('dh-bridge')
  .description(description)
  .version(version)
  .showHelpAfterError()
  // A mistyped command or option is repeated, and may be an address with a password.
  .configureOutput({ outputError: (text) => terminal.note(text.trim().replaceAll('\n', ' ')) });

program
  .command('init')
  .description('look at real messages without consuming them, and print a config that fits them')
  .argument(
    '<url>',
    'kafka://host:9092/topic, mqtt://host/plant/#, amqp://host/vhost?queue=q, or a file of samples',
  )
  .option('--name <name>', "the pipeline's and the table's name")
  .option('--registry <url>', 'the schema registry of Avro or Protobuf messages')
  .addOption(waitOption('30s'))
  .action(async (url, options) => finish((await import('./init.ts')).init(terminal, url, options)));

program
  .command('validate')
  .description('check a config')
  .argument('<file>')
  .option('--connect', 'also check credentials, topics and existing tables')
  .action(async (file, options) => finish((await import('./validate.ts')).validate(terminal, file, options)));

program
  .command('preview')
  .description('print the rows and rejections that the mapping gives, writing and acknowledging nothing')
  .argument('<file>')
  .argument('[pipeline]', 'by default, all of them')
  .option('--input <samples>', 'read messages from a file, or a folder of files, in place of the broker')
  .option('--topic <topic>', 'the topic of the samples')
  .option('--key <key>', 'the key of the samples')
  .option('--limit <count>', 'how many messages to show (default: 20, or all samples)', parsedBy(integer(1)))
  .addOption(waitOption('10s'))
  .option('--json', 'print one JSON object for each row or rejection')
  .action(async (file, pipeline, options) =>
    finish((await import('./preview.ts')).preview(terminal, file, pipeline, options)),
  );

program
  .command('run')
  .description('run the pipelines until SIGTERM or SIGINT')
  .argument('<file>')
  .action(async (file) => finish((await import('./run.ts')).run(terminal, file)));

const deadLetters = program
  .command('dead-letters')
  .description('work with messages that could not become rows');

deadLetters
  .command('list')
  .description('list them, oldest first')
  .argument('<file>')
  .argument('[pipeline]', 'by default, all of them')
  .option('--json', 'print one JSON object for each, with its payload')
  .action(async (file, pipeline, options) =>
    finish((await import('./dead-letters.ts')).list(terminal, file, pipeline, options)),
  );

deadLetters
  .command('replay')
  .description('map them again with the current config, and retire those that are delivered')
  .argument('<file>')
  .argument('[pipeline]', 'by default, all of them')
  .option(
    '--force',
    'replay into a keyed table that has no version, though old values may replace newer ones',
  )
  .action(async (file, pipeline, options) =>
    finish((await import('./dead-letters.ts')).replayAll(terminal, file, pipeline, options)),
  );

program
  .command('reset')
  .description('rebuild a table after its columns have changed; the next run restores its rows')
  .argument('<file>')
  .argument('<pipeline>')
  .option('--yes', 'do not ask first')
  .action(async (file, pipeline, options) =>
    finish((await import('./reset.ts')).reset(terminal, file, pipeline, options)),
  );

// If the event loop empties before a command has finished, Node would otherwise exit with 0.
process.exitCode = 1;
void program.parseAsync();
