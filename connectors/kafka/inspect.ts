import type { Inspection } from '../../src/plugin.ts';
import { Coordinator } from './group/coordinator.ts';
import type { Setup } from './setup.ts';
import { Subscription } from './subscription.ts';

/** Logs in, and asks for the topics, the group's commits and every leader's offsets. */
export async function inspect(setup: Setup, signal: AbortSignal): Promise<Inspection> {
  signal.throwIfAborted();
  const cluster = setup.newCluster();
  const close = (): void => cluster.close();
  signal.addEventListener('abort', close);
  try {
    const subscription = new Subscription(setup.options);
    const warnings = await subscription.refresh(cluster);
    const { logs } = subscription;
    const commits = await new Coordinator(cluster, setup.options.group).committed(logs);
    const backlog = (await setup.bounds(cluster, logs))
      .map(({ earliest, start, end }, index) => end - Math.max(earliest, commits[index]?.next ?? start))
      .reduce((total, waiting) => total + Math.max(0, waiting), 0);
    return { backlog, warnings };
  } finally {
    signal.removeEventListener('abort', close);
    close();
  }
}
