/** What a case is given, and what it reports. */
import type { Arena, Measurement } from './arena.ts';

export interface Context {
  /** The server that cases share, unless they need a fresh one. */
  arena(): Promise<Arena>;
  /** Applies `--scale` to a count or a duration. */
  scaled(amount: number): number;
  /** From `--runs`. */
  runs?: number;
  profileFile?: string;
}

/** The bridge's rate beside others'. `goal` is the ratio to reach; one goal that is met is enough. */
export interface Race {
  messages: number;
  bridge: Measurement;
  rivals: { name: string; measurement: Measurement; goal?: number }[];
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
  /** The case to compare with, where no peer can do the job. */
  beside?: string;
  run(context: Context): Promise<Outcome>;
}

export const CONSUMER = "Deephaven's consumer";
