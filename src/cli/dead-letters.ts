import { isUtf8 } from 'node:buffer';
import { existsSync } from 'node:fs';
import type { Plan } from '../config/plan.ts';
import { bytesOf, type Span } from '../core/message.ts';
import { openDeadLetters, systemRuntime } from '../pipeline/context.ts';
import { replay } from '../pipeline/replay.ts';
import type { DeadLetter, DeadLetters } from '../state/dead-letters.ts';
import { systemHost } from '../state/disk.ts';
import { loadPlans } from './pipelines.ts';
import type { Terminal } from './terminal.ts';

export async function list(
  terminal: Terminal,
  file: string,
  name: string | undefined,
  options: { json?: boolean },
): Promise<boolean> {
  let count = 0;
  await forEachStore(await loadPlans(terminal, file, name), async (plan, letters) => {
    for await (const letter of letters.list()) {
      if (options.json) terminal.printJson(asJson(plan, letter));
      else terminal.print(asLine(plan, letter));
      if (++count % 1000 === 0) await terminal.flush();
    }
  });
  terminal.note(`${count} dead letters`);
  return true;
}

export async function replayAll(
  terminal: Terminal,
  file: string,
  name: string | undefined,
  options: { force?: boolean },
): Promise<boolean> {
  let [delivered, failed] = [0, 0];
  await forEachStore(await loadPlans(terminal, file, name), async (plan, letters) => {
    if (await isEmpty(letters)) return;
    const { kind, version } = plan.mapping.table;
    if (kind === 'keyed' && version === undefined && !options.force) {
      throw new Error(
        `${plan.name}: a replay could put an old value over a newer one; set table.version, or pass --force`,
      );
    }
    await replay(plan, systemRuntime(plan), {
      delivered(count): void {
        delivered += count;
      },
      failed(letter): void {
        failed++;
        terminal.print(asLine(plan, letter));
      },
    });
  });
  terminal.print(`${delivered} delivered, ${failed} still dead letters`);
  return failed === 0;
}

/** Leaves no folder behind for a pipeline that has never run. */
async function forEachStore(
  plans: readonly Plan[],
  use: (plan: Plan, letters: DeadLetters) => Promise<void>,
): Promise<void> {
  for (const plan of plans.filter(({ deadLetters }) => existsSync(deadLetters.directory))) {
    const letters = await openDeadLetters(systemHost, plan);
    await use(plan, letters).finally(() => letters.close());
  }
}

async function isEmpty(letters: DeadLetters): Promise<boolean> {
  for await (const _letter of letters.list()) return false;
  return true;
}

function asLine(plan: Plan, { time, position, column, reason }: DeadLetter): string {
  return [new Date(time).toISOString(), plan.name, position, column ?? '-', reason].join('  ');
}

function asJson(plan: Plan, { time, position, column, reason, message }: DeadLetter): object {
  return {
    pipeline: plan.name,
    position,
    time: new Date(time).toISOString(),
    column: column ?? null,
    reason,
    topic: message.topic,
    key: payloadOf(message.key),
    value: payloadOf(message.value),
    headers: Object.fromEntries(message.headerNames().map((name) => [name, payloadOf(message.header(name))])),
  };
}

function payloadOf(span: Span | null | undefined): string | { base64: string } | null {
  if (!span) return null;
  const bytes = bytesOf(span);
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
}
