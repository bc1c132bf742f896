import { expect, test } from 'vitest';
import { sleep } from '../../../src/core/clock.ts';
import { Scheduler, SimulatedProcess } from '../../simulation/scheduler.ts';

test('events come in order of time, and each promise chain ends before the next event', async () => {
  const scheduler = new Scheduler(1);
  const seen = [];
  await scheduler.run(async () => {
    scheduler.schedule(20, () => seen.push('third'));
    scheduler.schedule(15, () => seen.push('cancelled'))();
    scheduler.schedule(10, async () => {
      for (let step = 0; step < 100; step++) await undefined;
      seen.push('first');
    });
    scheduler.schedule(10, () => seen.push('second'));
    await scheduler.sleep(30);
  });
  expect(seen).toEqual(['first', 'second', 'third']);
});

test('a paused process gets its events late, and a killed one gets none', async () => {
  const scheduler = new Scheduler(1);
  const process = new SimulatedProcess(scheduler, 'bridge');
  const ticks = [];
  const tick = async () => {
    for (;;) ticks.push(await sleep(process, 10).then(() => process.monotonic()));
  };
  await scheduler.run(async () => {
    void tick();
    scheduler.schedule(15, () => process.pause());
    scheduler.schedule(100, () => process.resume());
    scheduler.schedule(115, () => process.kill());
    await scheduler.sleep(1000);
  });
  expect(ticks).toEqual([10, 100, 110]);
});
