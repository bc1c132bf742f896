import { didYouMean, type LogId } from '../../src/plugin.ts';
import type { Cluster } from './client/cluster.ts';
import type { TopicMetadata } from './client/metadata.ts';
import type { TopicView } from './group/assignor.ts';
import type { KafkaOptions } from './options.ts';

/** Which topics the options mean at the moment. */
export class Subscription {
  /** Sorted by name. */
  topics: readonly TopicView[] = [];
  private readonly named: readonly string[];
  private readonly pattern: RegExp | undefined;
  private reported: readonly (string | RegExp)[] = [];
  private atStart: ReadonlyMap<string, TopicMetadata> | undefined;

  constructor(options: KafkaOptions) {
    this.named = [...new Set(options.topics)];
    this.pattern = options.topic_pattern;
  }

  get logs(): LogId[] {
    return this.topics.flatMap(({ name, partitions }) =>
      Array.from({ length: partitions }, (_, partition) => ({ topic: name, partition })),
    );
  }

  /** The named topics that do not exist, and the pattern if it matches none. */
  get absent(): (string | RegExp)[] {
    const { named, pattern, topics } = this;
    const missing = named.filter((name) => !topics.some((topic) => topic.name === name));
    return pattern && !topics.some(({ name }) => pattern.test(name)) ? [...missing, pattern] : missing;
  }

  /** Gives a line for each thing that is absent, and was not at the last call. */
  async refresh(cluster: Cluster): Promise<string[]> {
    const { named, pattern } = this;
    const matching = pattern
      ? (await cluster.lookUp('all')).filter(({ name, isInternal }) => !isInternal && pattern.test(name))
      : [];
    // A listing leaves out topics that are denied, while asking by name tells of the denial.
    const existing = named.length > 0 ? await cluster.lookUp(named) : [];
    const found = new Map([...matching, ...existing].map((topic) => [topic.name, topic]));
    this.atStart ??= found;
    this.topics = Array.from(found.values(), ({ name, id, leaders }) => {
      const first = this.atStart?.get(name);
      return {
        name,
        id,
        partitions: leaders.length,
        preexisting: first?.id === id ? first.leaders.length : 0,
      };
    }).sort((a, b) => (a.name < b.name ? -1 : 1));
    return this.newProblems(cluster);
  }

  private async newProblems(cluster: Cluster): Promise<string[]> {
    const { absent } = this;
    const news = absent.filter((wanted) => !this.reported.includes(wanted));
    const others = news.length === 0 ? [] : await cluster.lookUp('all');
    const names = others.filter(({ isInternal }) => !isInternal).map(({ name }) => name);
    this.reported = absent;
    return news.map((wanted) =>
      typeof wanted === 'string'
        ? `Kafka has no topic "${wanted}" yet${didYouMean(wanted, names)}`
        : 'No Kafka topic matches source.topic_pattern yet; it must match a whole name',
    );
  }
}
