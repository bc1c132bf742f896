import { SimulatedDisk } from '../../simulation/disk.ts';

/** One simulated disk, a time that the test moves, and processes that can die or pause before any step. */
export class Machine {
  readonly disk = new SimulatedDisk();
  now = 1_700_000_000_000;
  private lastPid = 0;
  private draws = 0;

  start() {
    const pid = ++this.lastPid;
    let stepsLeft = Infinity;
    let onStop = () => new Promise(() => {});
    const clock = {
      now: () => this.now,
      monotonic: () => this.now,
      random: () => ++this.draws / 2 ** 48,
      // Short waits end at once, and a lock's heartbeat never comes.
      schedule(delayMs, callback) {
        if (delayMs < 1000) queueMicrotask(callback);
        return () => {};
      },
    };
    const schedule = async (operation) => {
      if (stepsLeft-- <= 0) await onStop();
      return operation();
    };
    /** Resolves, with a function that resumes the process, when it has taken that many more steps. */
    const pauseAfter = (steps) =>
      new Promise((stopped) => {
        stepsLeft = steps;
        const { promise, resolve } = deferred();
        onStop = () => {
          stopped(resolve);
          return promise;
        };
      });
    /** Kills the process after that many steps of the task, or at its end. True if the task was done. */
    const runFor = async (steps, task) => {
      const isDone = await Promise.race([pauseAfter(steps).then(() => false), task().then(() => true)]);
      this.disk.markDead(pid);
      return isDone;
    };
    return { disk: this.disk.forProcess({ pid, host: 'here', clock, schedule }), clock, pauseAfter, runFor };
  }
}

/** Calls `attempt` with 0, 1, 2 and so on, until it says that the steps were enough. */
export async function atEveryStep(attempt) {
  for (let steps = 0; !(await attempt(steps)); steps++);
}

function deferred() {
  let resolve = () => {};
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
