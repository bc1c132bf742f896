// Finds where a log was cut and written anew, by comparing leader epochs (KIP-320).
import { BridgeError, type Position } from '../../../src/plugin.ts';
import { fetchRequest, readFetchResponse } from '../fetch/protocol.ts';
import { Batches } from '../records/batches.ts';
import type { Cluster, PinnedLog } from './cluster.ts';
import { explainRefusal } from './diagnosis.ts';
import { errorOfCode } from './kafkajs.ts';
import { earliestOffsets } from './offsets.ts';
import type { RawRequest } from './requests.ts';
import { byTopic, groupBy, logName, WireReader, WireWriter } from './wire.ts';

/** The current epoch and two before it, in case unclean elections in a row leave a leader that had none of the last. */
const KEPT_EPOCHS = 3;
const TOPIC_ID_CHARACTERS = 4;
const HISTORY = /^([\w-]*)\/(\d+)((?:\/\d+:\d+)*)$/;

export interface EpochEnd {
  readonly epoch: number;
  /** The offset at which the next epoch begins. */
  readonly end: Position;
}

/**
 * Each log's `LogState.leaderEpoch`: the start of the topic's id, the pinned epoch, and the epochs before it with
 * their ends, as in `q3Zx/7/4:1500/0:900`. Rejects if a leader has moved on from the pinned epoch.
 */
export async function describeHistories(
  cluster: Cluster,
  logs: readonly PinnedLog[],
): Promise<(string | undefined)[]> {
  // Asked about an epoch that wrote nothing, a broker answers with the last one before it that did.
  let answers = await epochEnds(
    cluster,
    logs,
    logs.map(({ leaderEpoch }) => (leaderEpoch < 0 ? undefined : leaderEpoch - 1)),
  );
  const histories = logs.map((log, index) => answers[index] && `${shortId(log)}/${log.leaderEpoch}`);
  for (let kept = 2; kept <= KEPT_EPOCHS; kept++) {
    for (const [index, answer] of answers.entries()) {
      if (answer && answer.epoch >= 0) histories[index] += `/${answer.epoch}:${answer.end}`;
    }
    const earlier = answers.map((answer) => (answer && answer.epoch > 0 ? answer.epoch - 1 : undefined));
    if (kept < KEPT_EPOCHS) answers = await epochEnds(cluster, logs, earlier);
  }
  return histories;
}

/** `AssignmentSpec.divergences`, for texts that `describeHistories` gave. */
export async function findDivergences(
  cluster: Cluster,
  logs: readonly PinnedLog[],
  texts: readonly (string | undefined)[],
): Promise<(Position | undefined)[]> {
  const histories = logs.map((log, index) => parseHistory(log, texts[index]));
  const wanted = histories.map((history, index) =>
    history[0]?.epoch < logs[index].leaderEpoch ? history : [],
  );
  const rounds = await Promise.all(
    Array.from({ length: KEPT_EPOCHS }, (_, depth) =>
      epochEnds(
        cluster,
        logs,
        wanted.map((history) => history[depth]?.epoch),
      ),
    ),
  );
  const divergences = logs.map(async (log, index) => {
    const history = histories[index];
    if (history[0]?.epoch > log.leaderEpoch) return afterEpochWentBack(log, history[0].epoch);
    const answers = rounds.flatMap((round) => round[index] ?? []);
    if (answers.length === 0 || answers.some(({ end }) => end < 0)) return undefined;
    const [shared, rewritten] = [sharedPrefixEnd(history, answers), answers[0].end];
    // A replica that copied a compacted log never hears of an epoch whose records were all removed.
    return shared < rewritten && (await holdsNothing(cluster, log, shared, rewritten)) ? rewritten : shared;
  });
  return Promise.all(divergences);
}

/**
 * Two logs agree as far as both hold the latest epoch that they have in common. `history` is newest first,
 * and `answers` has the new leader's answer about each of its epochs.
 */
export function sharedPrefixEnd(history: readonly EpochEnd[], answers: readonly EpochEnd[]): Position {
  const common = answers.findIndex(({ epoch }, depth) => epoch >= history[depth].epoch);
  const depth = common < 0 ? answers.length - 1 : common;
  return Math.min(history[depth].end, answers[depth].end);
}

function shortId({ topicId }: PinnedLog): string {
  return topicId.slice(0, TOPIC_ID_CHARACTERS);
}

/** Empty when there is nothing to compare, as after the topic was created again, which `identity` tells of. */
function parseHistory(log: PinnedLog, text: string | undefined): EpochEnd[] {
  const [, id, current, earlier] = HISTORY.exec(text ?? '') ?? [];
  if (current === undefined || log.leaderEpoch < 0 || (id && log.topicId && id !== shortId(log))) return [];
  return [
    { epoch: Number(current), end: Number.POSITIVE_INFINITY },
    ...Array.from(earlier.matchAll(/(\d+):(\d+)/g), ([, epoch, end]) => ({
      epoch: Number(epoch),
      end: Number(end),
    })),
  ];
}

/** The epochs of one topic only grow. So this is a new topic or, if its id says otherwise, a deposed leader. */
function afterEpochWentBack(log: PinnedLog, earlier: number): Position {
  if (!log.topicId) return 0;
  const problem = `Broker ${log.leader.nodeId} leads Kafka partition ${logName(log)} in epoch ${log.leaderEpoch}, though epoch ${earlier} has been read; it is cut off from its cluster, or the cluster was restored from a backup`;
  throw new BridgeError('KAFKA_STALE_LEADER', problem, { retry: true });
}

async function holdsNothing(
  cluster: Cluster,
  log: PinnedLog,
  from: Position,
  to: Position,
): Promise<boolean> {
  const [earliest] = await earliestOffsets(cluster, [log]);
  const request = fetchRequest([{ log, from: Math.max(from, earliest) }], 1, 0);
  const response = readFetchResponse(await cluster.link(log.leader, 'query').sendRaw(request));
  const errorCode = response.errorCode || response.answers[0].errorCode;
  if (errorCode !== 0) throw explainRefusal(errorOfCode(errorCode), log.topic);
  return new Batches(response.answers[0].records).baseOffsets[0] >= to;
}

/** Undefined where no epoch is given, or the broker lacks the request. An unknown epoch ends at -1. */
async function epochEnds(
  cluster: Cluster,
  logs: readonly PinnedLog[],
  epochs: readonly (number | undefined)[],
): Promise<(EpochEnd | undefined)[]> {
  const asked = logs.flatMap((log, index) =>
    epochs[index] === undefined ? [] : { ...log, epoch: epochs[index] },
  );
  const requests = Array.from(
    groupBy(asked, ({ leader }) => leader),
    async ([leader, led]) => {
      const link = cluster.link(leader, 'query');
      const request = epochEndsRequest(led);
      await link.ready;
      return link.supports(request) ? readEpochEnds(new WireReader(await link.sendRaw(request))) : [];
    },
  );
  const answers = new Map((await Promise.all(requests)).flat());
  return logs.map((log) => answers.get(logName(log)));
}

/** OffsetForLeaderEpoch version 3, the first that needs no more rights than reading does. */
function epochEndsRequest(logs: readonly (PinnedLog & { epoch: number })[]): RawRequest {
  const notAReplica = -1;
  const topics = byTopic(logs);
  const writer = new WireWriter().int32(notAReplica).int32(topics.length);
  for (const { topic, partitions } of topics) {
    writer.string(topic).int32(partitions.length);
    for (const { partition, leaderEpoch, epoch } of partitions)
      writer.int32(partition).int32(leaderEpoch).int32(epoch);
  }
  return { apiKey: 23, apiVersion: 3, body: writer.finish() };
}

function readEpochEnds(reader: WireReader): [string, EpochEnd][] {
  reader.int32(); // throttle time
  const topics = reader.repeat(reader.int32(), () => {
    const topic = reader.text(reader.int16());
    return reader.repeat(reader.int32(), (): [string, EpochEnd] => {
      const errorCode = reader.int16();
      if (errorCode !== 0) throw explainRefusal(errorOfCode(errorCode), topic);
      return [logName({ topic, partition: reader.int32() }), { epoch: reader.int32(), end: reader.int64() }];
    });
  });
  return topics.flat();
}
