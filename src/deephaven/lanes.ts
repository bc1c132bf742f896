import type { Client } from '@grpc/grpc-js';
import { openChannel } from './channel.ts';
import type { DeephavenOptions } from './options.ts';

const MAX_LANES = 8;

/** Further connections for large uploads to a distant server. Each has a flow-control window of its own. */
export class Lanes {
  private readonly options: DeephavenOptions;
  private lanes: { readonly channel: Client; uploads: number }[] = [];

  constructor(options: DeephavenOptions) {
    this.options = options;
  }

  /** Runs `work` on the least busy. */
  async use(work: (channel: Client) => Promise<void>): Promise<void> {
    if (this.lanes.length < MAX_LANES && this.lanes.every(({ uploads }) => uploads > 0)) {
      this.lanes.push({ channel: openChannel(this.options), uploads: 0 });
    }
    const lane = this.lanes.reduce((best, each) => (each.uploads < best.uploads ? each : best));
    lane.uploads++;
    try {
      await work(lane.channel);
    } finally {
      lane.uploads--;
    }
  }

  close(): void {
    for (const { channel } of this.lanes.splice(0)) channel.close();
  }
}
