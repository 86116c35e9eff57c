// Replaces members round after round, directly and through the sidecar, and prints how many rounds were clean.
// Usage: npx tsx test/lab/enter.ts tsx test/bench/etcd-rounds.ts [ROUNDS]
import { cleanUp, replaceMember, startEtcd, startEtcdSidecar, waitFor } from '../lab/index.ts';

const ROUNDS = Number(process.argv[2] ?? 30);
if (!Number.isInteger(ROUNDS) || ROUNDS < 1) throw new Error('ROUNDS must be a whole number above zero');
const SCENARIOS = [
  { name: 'The leader, each time', lagMs: 0, leads: true },
  { name: 'A follower, with 100 ms of peer lag', lagMs: 100, leads: false },
  // On a busy machine a new member takes longer than 100 ms to start, and by then its peers have caught up.
  { name: 'A follower, with 300 ms of peer lag', lagMs: 300, leads: false },
];

async function measure({ name, lagMs, leads }: (typeof SCENARIOS)[number], route: 'direct' | 'sidecar') {
  const etcd = await startEtcd({ members: 3, relays: lagMs > 0 });
  // A new member asks its peers in the order of their URLs. The one that stays comes last, so a follower is asked.
  const [first, second, stays] = etcd.members.toSorted((a, b) => a.peerUrl.localeCompare(b.peerUrl));
  const { ctl } = route === 'sidecar' ? await startEtcdSidecar(stays.url) : stays;
  for (const member of etcd.members) member.lagMs = lagMs;
  const [errors, seconds] = [new Map<string, number>(), [] as number[]];
  let clean = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const member = round % 2 ? first : second;
    await waitFor('the leader of this round', () => etcd.makeLeader(leads ? member : stays).then(() => true));
    const startedAt = performance.now();
    // A lost proposal gets no reply. Ten seconds are twice what etcd's health check can take.
    const met = await replaceMember(ctl.with('--command-timeout=10s'), member);
    seconds.push((performance.now() - startedAt) / 1000);
    if (met.length === 0) clean++;
    for (const error of met) errors.set(error, (errors.get(error) ?? 0) + 1);
  }
  const median = seconds.toSorted((a, b) => a - b)[Math.floor(ROUNDS / 2)];
  const listed = [...errors].map(([error, rounds]) => `${error} (${rounds})`).join('; ') || 'none';
  return `| ${name} | ${route} | ${clean} of ${ROUNDS} | ${median.toFixed(1)} s | ${listed} |`;
}

// The rounds mostly wait for etcd's timers, so the clusters run side by side.
const runs = await Promise.allSettled(
  SCENARIOS.flatMap((scenario) => [measure(scenario, 'direct'), measure(scenario, 'sidecar')]),
);
await cleanUp();
console.log('| Replaced | Route | Clean rounds | Median round | Errors (rounds) |\n| --- | --- | --- | --- | --- |');
for (const run of runs) {
  if (run.status === 'fulfilled') console.log(run.value);
  else console.error(run.reason);
}
if (runs.some(({ status }) => status === 'rejected')) process.exitCode = 1;
