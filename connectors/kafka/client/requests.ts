// The requests that kafkajs encodes and decodes for us, under its names for their fields.
type Topics<Partition> = readonly { topic: string; partitions: readonly Partition[] }[];

interface MemberFields {
  groupId: string;
  memberId: string;
}

export interface Requests {
  Metadata: {
    request: { topics: readonly string[]; allowAutoTopicCreation: false };
    response: {
      brokers: { nodeId: number; host: string; port: number }[];
      topicMetadata: {
        topic: string;
        topicErrorCode: number;
        isInternal: boolean;
        partitionMetadata: { partitionId: number; leader: number }[];
      }[];
    };
  };
  GroupCoordinator: {
    request: { groupId: string };
    response: { coordinator: { host: string; port: number } };
  };
  JoinGroup: {
    request: MemberFields & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: 'consumer';
      groupProtocols: { name: string; metadata: Buffer }[];
    };
    response: {
      errorCode: number;
      generationId: number;
      memberId: string;
      /** Empty except for the leader. */
      members: { memberId: string; memberMetadata: Buffer }[];
    };
  };
  SyncGroup: {
    request: MemberFields & {
      generationId: number;
      groupAssignment: { memberId: string; memberAssignment: Buffer }[];
    };
    response: { memberAssignment: Buffer };
  };
  Heartbeat: { request: MemberFields & { groupGenerationId: number }; response: unknown };
  LeaveGroup: { request: MemberFields; response: unknown };
  OffsetCommit: {
    request: MemberFields & {
      groupGenerationId: number;
      topics: Topics<{ partition: number; offset: string; metadata: string }>;
    };
    response: unknown;
  };
  OffsetFetch: {
    request: { groupId: string; topics: Topics<{ partition: number }> };
    response: { responses: Topics<{ partition: number; offset: string; metadata: string | null }> };
  };
  DescribeConfigs: {
    request: { resources: { type: number; name: string; configNames: string[] }[] };
    response: {
      resources: {
        resourceName: string;
        configEntries: { configName: string; configValue: string | null }[];
      }[];
    };
  };
  ListOffsets: {
    request: { isolationLevel: number; topics: Topics<{ partition: number; timestamp: number }> };
    response: { responses: Topics<{ partition: number; errorCode: number; offset: string }> };
  };
}

export const READ_UNCOMMITTED = 0;
export const READ_COMMITTED = 1;

/** A request that is encoded here rather than by kafkajs. */
export interface RawRequest {
  readonly apiKey: number;
  readonly apiVersion: number;
  readonly body: Buffer;
}
