import type { PipelineStatus } from '../core/status.ts';

/** A status, with what only a series of them can tell. */
export interface Reading extends PipelineStatus {
  /** Messages a second, over the last few readings. */
  readonly rate: number;
  /** From 0 to 1, while a backlog is being worked off. */
  readonly caughtUp: number | undefined;
  readonly secondsLeft: number | undefined;
}

const SAMPLES = 4;
// A smaller lag is only what is in flight.
const BACKLOG_MESSAGES = 1000;
const BACKLOG_SECONDS = 1;

interface History {
  readonly samples: { readonly time: number; readonly messages: number; readonly lag: number }[];
  peakLag: number;
}

export class Trends {
  private readonly histories: Map<string, History> = new Map();

  /** `time` is in milliseconds. */
  read(status: PipelineStatus, time: number): Reading {
    const history = this.histories.get(status.pipeline) ?? { samples: [], peakLag: 0 };
    this.histories.set(status.pipeline, history);
    const { messages, lag } = status;
    if (history.samples.push({ time, messages, lag }) > SAMPLES) history.samples.shift();
    const [oldest] = history.samples;
    const seconds = (time - oldest.time) / 1000;
    const rate = seconds > 0 ? (messages - oldest.messages) / seconds : 0;
    const isBehind = lag > Math.max(BACKLOG_MESSAGES, rate * BACKLOG_SECONDS);
    history.peakLag = isBehind ? Math.max(history.peakLag, lag) : 0;
    return {
      ...status,
      rate,
      caughtUp: isBehind ? 1 - lag / history.peakLag : undefined,
      secondsLeft: isBehind && lag < oldest.lag ? (lag * seconds) / (oldest.lag - lag) : undefined,
    };
  }
}
