// The faults. Each mends what it broke before it resolves, and resolves to false if it found no write to hit.
import { setTimeout as sleep } from 'node:timers/promises';
import { WRITE_TIMEOUT_MS } from '../../lab/guarded-cluster/cluster.ts';
import { type Fault, hooked, midWrite } from '../../lab/guarded-cluster/fault.ts';
import { waitFor } from '../../lab/index.ts';

/** Short, and aimed at one sidecar or its wire. */
export const LOCAL: Record<string, Fault> = {
  async 'kill a sidecar mid-write'({ cluster, random }) {
    // The first is spared, so that its memory can be followed through a whole run.
    const member = random.pick(cluster.members.slice(1));
    const hit = await midWrite(member, random.pick(['before', 'during', 'after']), member.killSidecar);
    if (hit) await member.startSidecar();
    return hit;
  },
  'pause a sidecar mid-write': ({ member, random }) =>
    midWrite(member, 'during', () => member.pauseSidecar(() => sleep(random.between(200, 1500)))),
  'lose a reply after commit': ({ member }) =>
    midWrite(
      member,
      'after',
      () => 'lose',
      ({ answered }) => answered === 'applied',
    ),
  // The write is still on its way, and arrives about when the sidecar could send the next.
  'reset the upstream': ({ member, random }) =>
    midWrite(member, 'before', () => {
      for (const tap of member.taps) tap.reset();
      return sleep(random.between(0, 10));
    }),
  'stall a write past its deadline': ({ member, random }) =>
    midWrite(member, random.pick(['before', 'after']), () => sleep(WRITE_TIMEOUT_MS + 200)),
  'stall the upstream'({ member, random }) {
    const stall = sleep(random.between(300, 1500), true);
    return hooked(member, { before: () => stall }, () => stall);
  },
  'slow the upstream'({ member, random }) {
    const delays = random.fork('delays');
    const lag = () => sleep(delays.between(0, 60));
    return hooked(member, { before: lag, after: lag }, () => sleep(1000, true));
  },
};

/** Slow, and aimed at what all members share. */
export const SHARED: Record<string, Fault> = {
  async 'restart a daemon'({ member }) {
    await member.daemon.kill();
    await member.daemon.boot();
    return true;
  },
  async 'partition the leader until another is elected'({ cluster }) {
    const leader = await cluster.leader(0);
    const mend = await cluster.isolate(leader);
    const other = (leader + 1) % cluster.members.length;
    await waitFor('a new leader', async () => (await cluster.leader(other)) !== leader, 120_000).finally(mend);
    return true;
  },
  async 'kill the collector'({ cluster }) {
    await cluster.sink.kill();
    await sleep(1500);
    await cluster.sink.boot();
    return true;
  },
};
