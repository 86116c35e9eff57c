// A child process of `npm run simulate`. It runs each range of seeds that it is sent, and sends back the results.
import { on } from 'node:events';
import { load } from './load.ts';

const requests = on(process, 'message');
const { simulate } = await load();
// Stacks would take a large share of the run, and a replay has them.
Error.stackTraceLimit = 0;
// The parent has gone, as a closed channel or a failed send shows.
for (const event of ['disconnect', 'error']) process.on(event, () => process.exit());

for await (const [{ first, count }] of requests) {
  const results = [];
  for (let seed = first; seed < first + count; seed++) results.push({ ...(await simulate(seed)), histories: [] });
  const { user, system } = process.cpuUsage();
  process.send({ results, cpuSeconds: (user + system) / 1e6 });
}
