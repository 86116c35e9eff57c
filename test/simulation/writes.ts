// Clients that read one object, change a field and write it back, through sidecars and past them.
import type { History, Verdict } from '../lab/guarded-cluster/history.ts';
import { addCounts, check } from '../robustness/validate/check.ts';
import { NomadSidecar } from './nomad-sidecar.ts';
import { strike, supervise } from './process.ts';
import type { Settings, Sidecar } from './sidecar.ts';
import { FIELDS } from './specs.ts';
import { SwarmSidecar } from './swarm-sidecar.ts';
import { NOMAD_KEEPS_VERSIONS, Upstream } from './upstream.ts';
import type { Findings, Tally, World } from './world.ts';

const ROUNDS_EACH = 40;
const POLICIES = ['strict', 'spec', 'merge', 'merge'] as const;

export async function simulateWrites(world: World, atomic: boolean): Promise<Findings> {
  const { pick, chance, between } = world;
  const upstream = new Upstream(world, atomic);
  const { kind } = upstream;
  const members = [0, 1, 2].slice(pick(atomic ? [0, 1, 2] : [0, 1, 2, 2]));
  const settings: Settings = {
    maxQueue: pick([2, 64, 64]),
    maxWaitMs: pick([2_000, 30_000]),
    writeTimeoutMs: pick([3_000, 10_000]),
    maxAttempts: pick([3, 8, 8]),
    coalesce: (atomic || members.length === 1) && chance(0.5),
    keep: chance(0.3),
    shared: members.length > 1,
  };
  // A Nomad batch that outlives its turn can lose all its edits, and the checker excuses one edit for each such race. So
  // where Nomad's writes are coalesced no lock can expire, no sidecar is killed, and no stall begins in mid-write.
  const mayOrphan = atomic || !settings.coalesce;
  const strikeSidecar = () => strike(world, sidecarOf(pick(members)).process, { mayKill: mayOrphan });
  const stall = () => (mayOrphan || upstream.pending === 0) && upstream.stall(between(0, pick([500, 30_000])));
  let lives = 0;
  const [front, Front] = atomic ? ['swarm', SwarmSidecar] : ['nomad', NomadSidecar];
  const sidecarOf = supervise<Sidecar>((member) => new Front(upstream, settings, { front, member, life: ++lives }));
  // With fields of their own, `merge` owes the clients success. With a single client, every policy but `strict` does.
  const [clients, ownFields, thinkMs] = [pick([1, 3, 5, 5]), chance(0.4), pick([5, 50, 500])];
  let writes = 0;
  /** How many values each field has been given. After a restore, pipelines give the same values again. */
  let releases: Tally;

  async function readModifyWrite(client: number, roam: number) {
    const { history } = upstream;
    const reader = sidecarOf(members[client % members.length]);
    const readAt = world.now;
    const stored = await reader.process.accept(() => reader.read());
    if (!stored) return world.sleep(1_000);
    const base = upstream.asRead(stored, readAt, reader.via);
    await world.sleep(between(0, thinkMs));

    const writer = sidecarOf(chance(roam) ? pick(members) : reader.via.member);
    const bypasses = atomic && chance(0.05);
    const policy = bypasses ? 'strict' : ownFields ? 'merge' : pick(POLICIES);
    const [field, start] = [ownFields ? FIELDS[client] : pick(FIELDS), world.now];
    const id = `${field}-${++releases[field]}`;
    writes++;
    // A caller that does not own the replicas sends the number in its file.
    const replicas = settings.keep && !bypasses ? 1 : kind.replicas(stored.spec);
    const spec = kind.build({ ...base.spec, [field]: id }, replicas, { defaults: chance(0.5), reversed: chance(0.3) });
    const { version } = stored;
    const verdict = await (bypasses ? upstream.write(version, spec) : submit(writer, { id, policy, version, spec }));
    const via = bypasses ? undefined : writer.via;
    history.writes.push({ id, field, policy, base, verdict, via, start, end: world.now });
  }

  const stays = new AbortController().signal;
  async function submit(writer: Sidecar, request): Promise<Verdict> {
    const impatience = chance(0.02) ? new AbortController() : undefined;
    const reply = writer.process.accept(() => writer.write({ ...request, hangUp: impatience?.signal ?? stays }));
    if (!impatience) return (await reply) ?? 'unknown';
    world.fault('hang-up');
    const hangUp = world.sleep(between(0, 30)).then(() => writer.process.timer(0, () => impatience.abort()));
    return (await Promise.race([reply, hangUp.then(() => undefined)])) ?? 'unknown';
  }

  const findings: Findings = { violations: [], excused: [], counts: {}, histories: [] };
  async function runHistory(roam: number) {
    const { maxAttempts, writeTimeoutMs } = settings;
    const terms = { atomic, maxAttempts, writeTimeoutMs, remembers: atomic ? 'ledger' : NOMAD_KEEPS_VERSIONS };
    const history = { object: 'shop', terms, reads: [], writes: [], sends: [], failedReads: [], resets: [], locks: [] };
    upstream.reset(history as History);
    releases = Object.fromEntries(FIELDS.map((field) => [field, 0]));
    const work = Array.from({ length: clients }, async (_, client) => {
      for (let round = 0; round < ROUNDS_EACH; round++) await readModifyWrite(client, roam);
    });
    // Faults follow the traffic, or else each long stall would fill up with more of them.
    const afterWrites = (count: number, act: () => void) => {
      let due = writes + between(0, 2 * count);
      return () => {
        if (writes < due) return;
        act();
        due = writes + between(0, 2 * count);
      };
    };
    const roundMs = thinkMs + 30;
    await world.run(
      work,
      [roundMs, afterWrites(pick([1, 10]), () => upstream.touch(settings.keep))],
      [roundMs, afterWrites(pick([8, 30, 100]), strikeSidecar)],
      [roundMs, afterWrites(pick([8, 30, 100]), stall)],
    );
    upstream.history.final = upstream.asRead(upstream.current);

    const { violations, excused, counts } = check(upstream.history);
    findings.violations.push(...violations);
    findings.excused.push(...excused);
    findings.histories.push(history);
    addCounts(findings.counts, counts);
  }

  await runHistory(0.2);
  if (chance(0.3)) {
    // A client whose read is from before the restore, or from another sidecar, is a stated exception. So the clients
    // have stopped, and afterwards each stays with one sidecar. The sidecars are not restarted.
    world.fault('restore');
    await runHistory(0);
  }
  findings.violations.push(...upstream.damage);
  return findings;
}
