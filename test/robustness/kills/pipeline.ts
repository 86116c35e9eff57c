// The deploys of one name, one after the other. Each starts from what the one before it left.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { command, startCommand } from '../../lab/commands.ts';
import { type Sidecar, tempDir, waitFor } from '../../lab/index.ts';
import type { Random } from '../../lab/random.ts';
import { type Attempt, checkTrial, isOpen, isWhole, type State, type Trial } from './check.ts';
import { type KillCluster, stateOf } from './clusters.ts';
import { startCounter } from './counter.ts';

export type Kind = 'planned' | 'planned, failing' | 'scripted' | 'scripted, failing' | 'rollback';

/** A time from the start, or the moment just after one of its writes to the cluster, its locks and its records. */
export type Moment = { afterMs: number } | { afterWrite: number };

export interface Outcome extends Trial {
  kind: Kind;
  lasted: { ms: number; writes: number };
  /** The kill left the cluster neither old nor new. */
  wasTorn: boolean;
  /** From the kill to the end of the record. */
  endMs?: number;
  output: string;
  problems: string[];
}

const KILLED = 137;
/** A dead lock cannot have expired so soon. */
const STILL_LOCKED_MS = 10_000;
const RECOVERY_MS = 240_000;

export function pipeline(cluster: KillCluster, name: string, random: Random) {
  // A killed `run` leaves its folder behind.
  const env = { ...cluster.env, TMPDIR: tempDir() };
  const at = (url = random.pick(cluster.upstreams)) => [`--${cluster.front}-upstream`, url];
  const deployed: { revision: number; state: State }[] = [];
  let count = 0;

  function attempt(kind: Kind): Attempt & { args: (upstream: string[]) => string[] } {
    const id = `${name}r${++count}`;
    if (kind === 'rollback') {
      const { revision, state } = deployed.at(-2);
      return { id, bad: false, wants: state, args: (to) => ['rollback', name, `${revision}`, ...to, '--actor', id] };
    }
    const [bad, isPlanned] = [kind.includes('failing'), kind.includes('planned')];
    const release = { id, bad, isPlanned, colour: random.pick(['blue', 'green'] as const) };
    const flags = ['--atomic', '--lock', name, '--actor', id, '--max-releases', '20'];
    return {
      id,
      bad,
      wants: stateOf(release),
      args: (to) => ['run', ...flags, ...to, '--', ...cluster.command(name, release)],
    };
  }

  async function runUntil(args: (upstream: string[]) => string[], moment?: Moment) {
    let [writes, killedAt] = [0, 0];
    const kill = () => {
      if (run.child.exitCode !== null || killedAt) return;
      killedAt = Date.now();
      process.kill(-run.pid, 'SIGKILL');
    };
    const counter = await startCounter(random.pick(cluster.upstreams), (method) => {
      if (method !== 'GET' && method !== 'HEAD' && ++writes === moment?.['afterWrite']) setImmediate(kill);
    });
    const [startedAt, run] = [Date.now(), startCommand(args(at(counter.url)), env)];
    const timer = moment && 'afterMs' in moment ? setTimeout(kill, moment.afterMs) : undefined;
    const exit = await run.exited;
    clearTimeout(timer);
    return { exit, killedAt, output: run.stderr, lasted: { ms: Date.now() - startedAt, writes } };
  }

  async function eventsOf(id: string) {
    const batches = await cluster.batches(name);
    const { revision } = batches.find(({ events }) => events[0].actor === id) ?? {};
    return batches.filter((batch) => batch.revision === revision).flatMap(({ events }) => events);
  }

  async function phaseOf(id: string, output: string): Promise<Trial['phase']> {
    const kinds = (await eventsOf(id)).map(({ is }) => is);
    if (kinds.length === 0) return 'no record yet';
    if (kinds.includes('ended')) return 'ended';
    if (kinds.includes('undoing') || output.includes('undoing the deploy')) return 'undoing';
    return kinds.includes('complete') ? 'waiting' : 'writing';
  }

  async function sidecarsEnd(id: string, killedAt: number) {
    const hasEnded = async () => (await sleep(1000, await eventsOf(id))).find(({ is }) => is === 'ended');
    const ended = await waitFor('a sidecar to end it', hasEnded, RECOVERY_MS).catch(() => undefined);
    return ended && Date.parse(ended.time) - killedAt;
  }

  /** Without a moment, it is not killed. */
  async function deploy(kind: Kind, moment?: Moment, ending?: Trial['ending'], sidecars: Sidecar[] = []) {
    const { args, ...own } = attempt(kind);
    const before = deployed.at(-1)?.state ?? { tasks: '' };
    const { exit, killedAt, output, lasted } = await runUntil(args, moment);
    const isKilled = exit === KILLED;
    const phase = isKilled ? await phaseOf(own.id, output) : 'not killed';
    const trial = { ...own, kind, before, phase, lasted, output, ...(isKilled ? { ending } : { exit }) } as Outcome;
    trial.wasTorn = isKilled && !isWhole(await cluster.state(name), trial);

    if (isKilled && ending !== 'sidecars') {
      const next =
        ending === 'next deploy' && attempt(random.pick(kindsOf(cluster).filter((each) => each !== 'rollback')));
      const meanwhile = next && phase === 'waiting' && sleep(STILL_LOCKED_MS).then(() => cluster.state(name));
      const { code, stderr } = await command(next ? next.args(at()) : ['recover', name, ...at()], env);
      Object.assign(trial, { exit: code, next: next || undefined, output: `${output}--- ${ending}\n${stderr}` });
      trial.wasUp = isDeepStrictEqual(await meanwhile, trial.wants);
      if (isOpen(trial)) trial.endMs = Date.now() - killedAt;
    } else if (isKilled) {
      // No sidecar takes a lock that has no open release, and the next moment must not fall in a wait for that lock.
      if (!isOpen(trial)) trial.exit = (await command(['run', '--lock', name, ...at(), '--', 'true'], env)).code;
      // The first part of a record can land after the kill.
      if (phase === 'no record yet' && (await eventsOf(own.id)).length > 0) trial.phase = 'writing';
      if (isOpen(trial)) trial.endMs = await sidecarsEnd(own.id, killedAt);
    }
    trial.after = await cluster.state(name);
    if (trial.ending === 'sidecars') {
      const timeOf = ({ time }) => new Date(time).getTime() - killedAt;
      const lines = sidecars.flatMap((each) => each.logs()).filter((line) => line.release === name && timeOf(line) > 0);
      trial.takenUp = lines.filter(({ text }) => text?.includes(', was interrupted')).length;
      trial.undoStartMs = lines.filter(({ text }) => text === 'undoing the deploy').map(timeOf)[0];
      trial.output += `--- sidecars\n${lines.map((line) => `${timeOf(line)} ${line.text ?? line.cause ?? line.msg}\n`).join('')}`;
    }
    const { stdout, stderr } = await command(['releases', name, '--json', ...at()], env);
    trial.listed = stdout ? JSON.parse(stdout) : { releases: [] };
    trial.output += stderr;
    trial.problems = checkTrial(trial);
    // By now a late write would have landed.
    const later = await cluster.state(name);
    if (trial.problems.length === 0)
      trial.problems = checkTrial({ ...trial, after: later }).map((what) => `${what}, later`);

    for (const { id, wants } of [own, trial.next].filter(Boolean)) {
      const entry = trial.listed.releases.find(({ actor }) => actor === id);
      if (entry?.status === 'deployed') deployed.push({ revision: entry.revision, state: wants });
    }
    return trial;
  }

  return { deploy, random, canRollBack: () => deployed.length > 1 };
}

export function kindsOf({ plans }: KillCluster): Kind[] {
  const planned: Kind[] = plans ? ['planned', 'planned, failing'] : [];
  return [...planned, 'scripted', 'scripted, failing', 'rollback'];
}
