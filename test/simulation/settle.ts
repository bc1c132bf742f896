// Waits until a healed deployment is at rest, and then judges it.
import type { PipelineStatus } from '../../src/core/status.ts';
import { BY_HAND, type Outcome } from './ledger.ts';
import type { Exemption } from './losses.ts';
import { TABLE } from './setup.ts';
import type { Published } from './workload.ts';
import { GROUP, type World } from './world.ts';

const POLL_MS = 200;
/** Longer than the bridge's tick, so that a state from before the last fault cannot pass. */
const QUIET_MS = 1200;
/** How long a state may be wrong. A replica hears of the others' losses only every few seconds. */
const GRACE_MS = { alone: 2400, withReplicas: 14_400 };
const CATCH_UP_MS = 7000;
const HANG_MS = 120_000;

export class Violation extends Error {}

/** Throws a Violation unless the run comes to rest in a right state. Gives the replicas' states. */
export async function settle(world: World): Promise<PipelineStatus[]> {
  const { scheduler, losses, setup } = world;
  const deadline = scheduler.monotonic() + HANG_MS;
  const graceMs = setup.replicas > 1 ? GRACE_MS.withReplicas : GRACE_MS.alone;
  for (let quietMs = 0; ; await scheduler.sleep(POLL_MS)) {
    const statuses = world.replicas.flatMap(({ bridge }) =>
      bridge && (bridge.process.isAlive || bridge.status().state === 'failed') ? [bridge.status()] : [],
    );
    if (world.violation) throw new Violation(world.violation);
    const unrest = findUnrest(world, statuses);
    quietMs = unrest ? 0 : quietMs + POLL_MS;
    if (quietMs === 0 || quietMs % QUIET_MS !== 0) {
      if (unrest && scheduler.monotonic() > deadline)
        throw new Violation(`it never comes to rest: ${unrest}`);
      continue;
    }
    // Waiting must not let a message age out of a restore's duration.
    const outcome = { ...(await world.outcome()), now: scheduler.now() - quietMs };
    const used = new Map<Published | undefined, Exemption>();
    const corruption = world.ledger.findCorruption(outcome, (exemption) => losses.used.add(exemption));
    if (corruption) throw new Violation(corruption);
    const problem = judge(world, statuses, outcome, used);
    // An exemption is the last resort, so the bridge gets its time to do without.
    if (
      quietMs < graceMs &&
      (problem ||
        [...used.values()].some((each) => each !== 'letter' && each !== 'doubt') ||
        statuses.some(lacksJournal))
    )
      continue;
    if (problem) throw new Violation(problem);
    for (const [message, exemption] of used) {
      losses.used.add(exemption);
      if (message) message.isOptional = true;
    }
    if (losses.mayHaveSkipped && statuses.every(({ state }) => state === 'incomplete'))
      for (const message of world.ledger.findMissing(outcome)) losses.noteAdmittedSkip(message);
    world.note(`at rest: ${statuses.map(({ state }) => state)}`);
    losses.noteSettled();
    return statuses;
  }
}

/** Lets a deployment that is at rest go on until every running replica has saved what it knows. */
export async function catchUp(world: World): Promise<void> {
  await world.scheduler.sleep(CATCH_UP_MS);
  world.losses.noteCaughtUp();
}

/** Stops a deployment that is at rest. If it was live, each state_dir must then bring all of the table back. */
export async function stopWithSnapshots(world: World): Promise<void> {
  await catchUp(world);
  const isLive = world.replicas.every(({ bridge }) => bridge?.status().state === 'live');
  for (const replica of world.replicas) {
    await settle(world);
    await world.stop(replica);
    if (replica !== world.replicas.at(-1)) world.start(replica);
  }
  // A replica may hear of an interrupted reset or replay only at its next start, and takes another snapshot after that.
  if (isLive && !world.losses.wasRevised) world.losses.noteSnapshots();
}

/** A lone replica that has written to the present table knows all there is, so it gets no time to be wrong. */
export function judgeEachReturnToLive(world: World): void {
  const { setup, ledger, losses, scheduler } = world;
  if (setup.replicas > 1 || setup.restore !== 'all') return;
  let wasLive = false;
  world.watchers.add(() => {
    // A replica's state covers its own partitions, and a dead process keeps some until its session expires.

    if ((world.log?.group(GROUP).assignees ?? 1) > 1) wasLive = true;
    const isLive = world.running[0]?.bridge?.status().state === 'live';
    const tables = isLive && !wasLive && !ledger.isMended ? world.tableRows() : [];
    wasLive = isLive;
    if (!tables.at(-1)?.some(({ Id }) => Id !== BY_HAND)) return undefined;
    const missing = ledger
      .findMissing({ tables, letters: new Set(), now: scheduler.now() })
      .find(
        (message) =>
          losses.wasSettled(message) &&
          !message.isBad &&
          !losses.isGone(message) &&
          !losses.exemptionFor(message),
      );
    if (missing) world.violation ??= `the state is live before message ${missing.id} is back`;
    return undefined;
  });
}

const isAtWork = ({ state }: PipelineStatus) => state === 'live' || state === 'incomplete';
const isStandby = ({ reason }: PipelineStatus) => reason.includes('is in use by process');
const needsPerson = ({ reason }: PipelineStatus) =>
  /waiting for the replica that holds|another replica has filled this keyed table/.test(reason);

const lacksJournal = (status: PipelineStatus) =>
  needsPerson(status) || /the journal that held|an earlier writer's journal/.test(status.reason);

function findUnrest(world: World, statuses: readonly PipelineStatus[]): string | undefined {
  const { log, queues, processes, running, setup } = world;
  const busy = statuses.find((status) =>
    isAtWork(status)
      ? status.lag > 0
      : status.state !== 'failed' &&
        !needsPerson(status) &&
        !(setup.sharesStateDirectory && isStandby(status)),
  );
  if (busy) return `${busy.state} with a lag of ${busy.lag}: ${busy.reason}`;
  if (statuses.every(isStandby)) return 'every replica stands by';
  if (processes.size > running.length) return 'a command is still running';
  if (world.delayedUntil > world.scheduler.monotonic()) return 'a request is still under way';
  if (statuses.some(needsPerson) || !statuses.some(isAtWork)) return undefined;
  if (!world.server.table(TABLE)) return 'there is no table';
  if (queues.some(({ isDrained, exists }) => !isDrained || !exists)) return 'a queue is not being consumed';
  const group = log?.group(GROUP);
  const isMember = (name: string) => running.some(({ bridge }) => bridge?.process.name === name);
  if (group && (group.isRebalancing || ![...group.members.keys()].every(isMember)))
    return 'the group is unstable';
  return undefined;
}

function judge(
  world: World,
  statuses: readonly PipelineStatus[],
  outcome: Outcome,
  used: Map<Published | undefined, Exemption>,
) {
  const { ledger, losses, setup } = world;
  const failed = statuses.find((status) => status.state === 'failed' && !needsPerson(status));
  if (failed) return `the pipeline has failed: ${failed.reason}`;
  const saysLive = statuses.some(({ state }) => state === 'live');
  const isInConflict = losses.mayConflict && statuses.some(lacksJournal);
  const isStuck = isInConflict || statuses.some(needsPerson);
  const admitsSkip =
    losses.mayHaveSkipped && statuses.some(({ reason }) => reason.includes('another replica began'));
  const missesRevision =
    losses.mayMissRevision &&
    statuses.some(({ reason }) => reason.includes('before the last reset or replay'));
  const missing = ledger.findMissing(outcome);
  for (const message of missing) {
    if (losses.wasSkippedByEarlierTable(message, outcome.now)) continue;
    const isGone = losses.isGone(message);
    if (isInConflict && !saysLive && !isGone) used.set(message, 'conflict');
    if (
      isGone
        ? !saysLive || !losses.mustBeReported(message, outcome.now)
        : (isStuck || losses.mayHaveSkipped || (message.isBad && missesRevision)) && !saysLive
    )
      continue;
    const exemption = losses.exemptionFor(message);
    const fate = isGone ? `is gone (${message.destroyedBy ?? 'a lost journal'})` : 'is missing';
    if (!exemption)
      return `message ${message.id} ${fate}, and the state is ${statuses.map(({ state }) => state)}`;
    used.set(message, exemption);
  }
  const complaint = statuses.find((status) => status.state === 'incomplete' || needsPerson(status));
  if (!complaint || losses.causes.size > 0 || admitsSkip) return undefined;
  if (!setup.topicIds && losses.hasLostCommits && complaint.reason.includes('commits are gone'))
    used.set(undefined, 'doubt');
  else if (missesRevision) used.set(undefined, 'revision');
  else if (isInConflict) used.set(undefined, 'conflict');
  else return `nothing was destroyed, but the state is ${complaint.state}: ${complaint.reason}`;
  return undefined;
}
