/** What a process has used, from Linux's /proc. */
import { readFileSync } from 'node:fs';

export interface Usage {
  cpuSeconds: number;
  rssBytes: number;
  peakRssBytes: number;
}

const TICKS_PER_SECOND = 100;

/** The clock of Python's `time.monotonic`. */
export const monotonicSeconds = () => Number(process.hrtime.bigint()) / 1e9;

export function usageOf(pid: number): Usage {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [userTicks, systemTicks] = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14).map(Number);
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const bytes = (field: string) => Number(status.match(`${field}:\\s+(\\d+) kB`)?.[1]) * 1024;
  return {
    cpuSeconds: (userTicks + systemTicks) / TICKS_PER_SECOND,
    rssBytes: bytes('VmRSS'),
    peakRssBytes: bytes('VmHWM'),
  };
}
