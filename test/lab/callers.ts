// Clients that never stop calling a Docker listener, each time on a new connection.
import { setTimeout as sleep } from 'node:timers/promises';
import { api } from './http.ts';

export function keepCalling(host: string) {
  const tally = { answered: 0, failures: [] as string[] };
  let running = true;
  const loops = [1, 2, 3].map(async () => {
    while (running) {
      await api(host)
        .ok('GET', '/_ping')
        .then(
          () => tally.answered++,
          (error) => tally.failures.push(error.code ?? error.message),
        );
      await sleep(5);
    }
  });
  async function stop() {
    running = false;
    await Promise.all(loops);
    return tally;
  }
  return { tally, stop };
}
