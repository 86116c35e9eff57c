// A pipeline on each member deploys again and again with `run --atomic`. Whichever holds the lock meets the next fault.
import { type Fault, midWrite } from '../../lab/guarded-cluster/fault.ts';
import { startSink } from '../../lab/guarded-cluster/sink.ts';
import { startTap } from '../../lab/guarded-cluster/tap.ts';
import { SPECGATE, start, tempDir, waitFor } from '../../lab/index.ts';
import type { Random } from '../../lab/random.ts';
import { LOCAL, SHARED } from '../faults/catalogue.ts';
import type { Deploy } from './check.ts';
import type { DeployCluster } from './clusters.ts';
import { eventsOf } from './one-shots.ts';

const RECOVERY_MS = 180_000;
const MAX_DEPLOYS = 60;

interface Trial {
  fault?: string;
  bad: boolean;
  /** Where the cluster has plans. */
  planned: boolean;
}

/** A fault of the whole cluster begins after the holder's first write, and does not hold that write's reply back. */
const afterFirstWrite =
  (fault: Fault): Fault =>
  async (scene) => {
    let injected: Promise<boolean>;
    return (await midWrite(scene.member, 'after', () => void (injected = fault(scene)))) && injected;
  };

export async function runPipelines(cluster: DeployCluster, random: Random) {
  const sink = await startSink();
  const started: Deploy[] = [];
  const unstarted: Deploy[] = [];
  const faults: Record<string, Fault> = {
    ...LOCAL,
    ...Object.fromEntries(Object.entries(SHARED).map(([name, fault]) => [name, afterFirstWrite(fault)])),
    'freeze the holder until another has written': afterFirstWrite(async ({ member }) => {
      const count = started.length;
      const overtaken = () => started.slice(count).some(({ applied }) => applied.length > 0);
      await member.pauseSidecar(() => waitFor('another deploy to write', overtaken, RECOVERY_MS));
      return true;
    }),
  };
  const clean = [
    { bad: false, planned: false },
    { bad: true, planned: false },
  ];
  if (cluster.plans) clean.push({ bad: true, planned: true });
  const faulty = random
    .shuffle(Object.keys(faults))
    .map((fault, i) => ({ fault, bad: random.chance(0.3), planned: i % 2 === 0 }));
  // The last one has no fault, so that the freeze always has a successor.
  const trials: Trial[] = [...clean, ...faulty, { bad: false, planned: true }];
  const read = (url: string) => waitFor('the releases', () => cluster.releases(url), RECOVERY_MS);
  let count = 0;

  async function deployOnce(daemon, { fault, bad, planned }: Trial) {
    const deploy: Deploy = {
      id: `r${++count}`,
      bad,
      planned: planned && cluster.plans,
      applied: [],
      exit: undefined,
      output: '',
    };
    const sends = [];
    const tap = await startTap(cluster.driver, daemon.url, {
      member: 0,
      sent: (send) => sends.push(send),
      readFailed() {},
      reset() {},
      locked() {},
    });
    Object.defineProperty(deploy, 'applied', { get: () => sends.filter(({ answered }) => answered === 'applied') });
    const command = cluster.command(deploy.id, bad, planned);
    const flags = ['--atomic', '--lock', 'shop', '--wait-timeout', cluster.waitTimeout];
    const upstream = [`--${cluster.driver.front}-upstream`, tap.url];
    const run = start(process.execPath, [SPECGATE, 'run', ...flags, ...upstream, '--', ...command.argv], {
      env: { ...sink.env, TMPDIR: tempDir() },
    });
    await waitFor('the lock', () => !run.isRunning() || command.hasStarted(), 10 * RECOVERY_MS);

    let hit = false;
    if (run.isRunning()) {
      deploy.before = await read(daemon.url);
      started.push(deploy);
      const holder: any = {
        daemon,
        taps: [tap],
        killSidecar: () => process.kill(-run.pid, 'SIGKILL'),
        startSidecar() {},
        async pauseSidecar(until) {
          run.child.kill('SIGSTOP');
          await until().finally(() => run.child.kill('SIGCONT'));
        },
      };
      const scene: any = { ...cluster, sink, members: cluster.members.map(() => holder) };
      const injected = fault ? faults[fault]({ cluster: scene, member: holder, random: random.fork(deploy.id) }) : true;
      command.go();
      hit = await injected;
    } else {
      unstarted.push(deploy);
    }
    deploy.exit = await run.exited;
    await waitFor('the tap to be idle', () => tap.inFlight === 0, RECOVERY_MS);
    return { deploy: Object.assign(deploy, { output: run.stderr }), hit };
  }

  const hits = new Set<string>();
  /** A fault of the whole cluster can outlast its own deploy, and strike others. */
  let lastFault: string;
  async function pipeline(daemon) {
    for (let trial = trials.shift(); trial && count < MAX_DEPLOYS; trial = trials.shift()) {
      lastFault = trial.fault ?? lastFault;
      const { deploy, hit } = await deployOnce(daemon, trial);
      deploy.fault = trial.fault ?? (lastFault && `beside "${lastFault}"`);
      if (hit) hits.add(trial.fault);
      else trials.push(trial, { bad: false, planned: !trial.planned });
    }
  }
  // The first release and the first undo meet no fault, so that the run shows both for certain.
  for (const trial of trials.splice(0, clean.length)) await deployOnce(cluster.members[0], trial);
  await Promise.all(cluster.members.map(pipeline));

  const final = await read(cluster.members[await cluster.leader(0)].url);
  // A deploy that was killed leaves its migration running. One that never ends is the checker's to report.
  const isRunning = ({ id }: Deploy) => eventsOf(cluster.migrations(), id).at(-1) === 'begin';
  await waitFor('the migrations to end', () => !started.some(isRunning), 20_000).catch(() => undefined);
  const migrations = cluster.migrations();
  return {
    deploys: [...started, ...unstarted],
    final,
    migrations,
    missed: Object.keys(faults).filter((name) => !hits.has(name)),
  };
}
