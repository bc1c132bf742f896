/** Shows that the comparison can fail: a source that acknowledges early is killed while its rows are held up. */
import { eventually } from '../support/eventually.ts';
import { Ledger } from './ledger.ts';
import { setStage } from './stage.ts';

export async function runCarelessly(deephaven, seed: number) {
  const stage = await setStage('mqtt', deephaven, { careless: true });
  const { broker, proxy, replicas } = stage;
  const ledger = new Ledger(seed, 1000);
  async function publishUpTo(end: number) {
    const numbers = Array.from({ length: end - ledger.sent }, () => ledger.sent++);
    await broker.publish(numbers.map((n) => ({ payload: ledger.payloadOf(n) })));
    ledger.confirmed.fill(1, 0, end);
  }
  try {
    await stage.sharedAgain(0);
    proxy.holdRequests();
    await publishUpTo(900);
    await eventually(() =>
      replicas.some(({ logs }) =>
        logs.some(({ pipeline, message }) => pipeline === 'append' && message === 'acknowledged early'),
      ),
    );
    await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
    proxy.cut();
    proxy.release();
    for (const index of replicas.keys()) stage.startAgain(index);
    await publishUpTo(1000);
    // Each session is in order, so once the later messages are there, no earlier one is still to come.
    await eventually(async () => ledger.judgeRows((await stage.append()).n, 900).lost === 0);
    return ledger.judgeRows((await stage.append()).n);
  } finally {
    await stage.close();
  }
}
