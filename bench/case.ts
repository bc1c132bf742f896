/** What a case is given, and what it reports. */
import type { Arena, Measurement, Span } from './arena.ts';

export interface Context {
  /** The server that cases share. */
  arena(): Promise<Arena>;
  /** Applies `--scale` to a count or a duration. */
  scaled(amount: number): number;
  /** How many timed passes each side makes. */
  pairs: number;
  /** The folder of another built checkout. */
  against?: string;
  profileFile?: string;
}

/** The ratio of rates to reach over that span, and the greatest share of the rival's server CPU. */
export interface Goal {
  span: Span;
  ratio: number;
  serverCpu?: number;
}

export interface Rival {
  name: string;
  /** One for each of the bridge's, from the same round. */
  passes: Measurement[];
  goal?: Goal;
}

/** The bridge's rate beside others'. One rival's goal that is met is enough. */
export interface Race {
  messages: number;
  bridge: Measurement[];
  rivals: Rival[];
}

/** A figure that should be low. */
export interface Gauge {
  what: string;
  value: number;
  unit: string;
  limit?: number;
}

export interface Outcome {
  race?: Race;
  gauges?: Gauge[];
}

export interface Case {
  name: string;
  run(context: Context): Promise<Outcome>;
}

export const CONSUMER = "Deephaven's consumer";
