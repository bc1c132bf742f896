import type { LogId } from '../../../src/plugin.ts';
import type { Cluster } from './cluster.ts';
import type { RawRequest } from './requests.ts';

/** Some services that speak Kafka's protocol lack this request. */
const DESCRIBE_CONFIGS: RawRequest = { apiKey: 32, apiVersion: 1, body: Buffer.alloc(0) };
const TOPIC_RESOURCE = 2;
const POLICY = 'cleanup.policy';
const RETENTION = 'delete.retention.ms';
/** Kafka's own default. */
const ASSUMED_RETENTION_MS = 86_400_000;

/** Undefined for a topic that is not compacted. One whose settings this user may not see has to be taken for compacted. */
export async function tombstoneRetentions(
  cluster: Cluster,
  logs: readonly LogId[],
): Promise<(number | undefined)[]> {
  const topics = [...new Set(logs.map(({ topic }) => topic))];
  if (topics.length === 0) return [];
  const broker = await cluster.anyBroker();
  const request = {
    resources: topics.map((name) => ({ type: TOPIC_RESOURCE, name, configNames: [POLICY, RETENTION] })),
  };
  const { resources } = broker.supports(DESCRIBE_CONFIGS)
    ? await broker.send('DescribeConfigs', request, { unchecked: true })
    : { resources: [] };
  const entries = new Map(resources.map(({ resourceName, configEntries }) => [resourceName, configEntries]));
  return logs.map(({ topic }) => {
    const setting = (name: string): string | null | undefined =>
      entries.get(topic)?.find(({ configName }) => configName === name)?.configValue;
    const isCompacted = setting(POLICY)?.includes('compact') ?? true;
    return isCompacted ? Number(setting(RETENTION) ?? ASSUMED_RETENTION_MS) : undefined;
  });
}
