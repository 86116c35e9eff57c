// Pipelines that deploy three services with the real code of `run --atomic` and its real lock, on a model of Swarm.
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { sleep } from '../../src/abort.ts';
import { ConfigLocks } from '../../src/clusters/swarm/locks.ts';
import type { Watch } from '../../src/release/contract.ts';
import { deploy as runDeploy } from '../../src/release/deploy.ts';
import { Journal } from '../../src/release/journal.ts';
import { Locks } from '../../src/release/locks.ts';
import { memoryStore } from '../../src/release/record.ts';
import { checkDeploys, type Deploy } from '../robustness/deploys/check.ts';
import { Process, strike } from './process.ts';
import { Configs } from './swarm-configs.ts';
import { TELEMETRY } from './telemetry.ts';
import type { Findings, World } from './world.ts';

const DEPLOYS_EACH = 3;
const KILLED = 137;

interface Cluster {
  services: { release: string; version: number }[];
  /** The releases whose last service cannot run. */
  bad: Set<string>;
}

/** The adapter of the model for the real journal and undo, and a command that writes through them. */
function target(world: World, { services, bad }: Cluster, process: Process, deploy: Deploy, journal: () => Journal) {
  const read = (at: number, signal?: AbortSignal) => process.request(() => services[at], signal);
  const write = (at: number, version: number, release: string, signal?: AbortSignal) =>
    process.request(() => {
      if (services[at].version !== version) return false;
      services[at] = { release, version: version + 1 };
      deploy.applied.push({ start: world.now, end: world.now });
      return true;
    }, signal);
  const watch = (at: number, release: string): Watch => ({
    async look(_excused, signal) {
      await sleep(process, world.between(100, 3_000), signal);
      if ((await read(at, signal)).release !== release) return { state: 'replaced', detail: '' };
      return { state: bad.has(release) && at === services.length - 1 ? 'paused' : 'healthy', detail: '' };
    },
    pause: (hurry) => sleep(process, 2_000, hurry),
  });
  const send = async (at: number, version: number, release: string, outgoing: object, signal?: AbortSignal) => {
    const sent = await journal().intercept({ cluster: 'model', ...outgoing }, async () => {
      return { status: (await write(at, version, release, signal)) ? 'applied' : 'stale', reply: undefined };
    });
    return sent.status === 'applied';
  };
  return {
    name: 'model',
    intend: async (intent) => ({ kind: 'service', name: `${intent.at}`, key: `${intent.at}`, exists: true, intent }),
    answerIn: (sent) =>
      sent instanceof Error ? { is: 'lost' } : sent.status === 'applied' ? { is: 'applied' } : undefined,
    async settle({ at }, answer, signal) {
      if (answer.is === 'lost') await sleep(process, 5_000, signal);
      return answer.is === 'applied' || (await read(at, signal)).release === deploy.id;
    },
    actionOf: () => 'changed',
    track: ({ intents: [{ at, earlier }] }) => ({
      watch: watch(at, deploy.id),
      async undo({ signal }) {
        const { release, version } = await read(at, signal);
        if (release === deploy.id) {
          if (!(await send(at, version, earlier, { isUndo: true }, signal))) throw new Error('update out of sequence');
        } else if (release !== earlier) return { outcome: 'left', reason: 'another has changed it' };
        return { outcome: 'restored', watch: watch(at, earlier) };
      },
    }),
    async command() {
      for (const at of services.keys()) {
        const { release: earlier, version } = await read(at);
        if (!(await send(at, version, deploy.id, { request: { at, earlier } }))) return 1;
      }
      return 0;
    },
  };
}

/** These deploys store no record, so none adopts another, and an undo must leave just what its deploy found. */
function checkUnrecorded(deploys: Deploy[], final: string[]): string[] {
  // Only after exit 4 does the checker let the next deploy go without adopting.
  const unadopted = deploys.map((each) =>
    each.before && each.fault && [5, KILLED].includes(each.exit) ? { ...each, exit: 4 } : each,
  );
  const started = deploys.filter(({ before }) => before);
  const notPutBack = started.filter(
    ({ exit, before }, at) =>
      ![0, 4, 5, KILLED].includes(exit) && before.join() !== (started[at + 1]?.before ?? final).join(),
  );
  return [...checkDeploys(unadopted, final), ...notPutBack.map(({ id }) => `${id} did not leave what it found`)];
}

export async function simulateDeploys(world: World): Promise<Findings> {
  // A lease leaves a write 5 s to land.
  world.maxDelayMs = 4_900;
  const services = [0, 1, 2].map(() => ({ release: 'first', version: 1 }));
  const cluster: Cluster = { services, bad: new Set() };
  const configs = new Configs();
  const releases = () => services.map(({ release }) => release);
  const [started, unstarted]: Deploy[][] = [[], []];
  const running: Process[] = [];

  async function deployOnce(pipeline: number, id: string) {
    const deploy: Deploy = { id, bad: world.chance(0.3), applied: [], exit: undefined, output: '' };
    if (deploy.bad) cluster.bad.add(id);
    const process = (running[pipeline] = new Process(world));
    const front = target(world, cluster, process, deploy, () => journal);
    const [stop, abandon] = [new AbortController(), new AbortController()];
    const terminate = () => {
      world.fault('SIGTERM');
      stop.abort('SIGTERM');
    };
    async function runCommand() {
      // A run that was paused may hear of its lock after it has lost it. It must then write nothing.
      if (configs.holder === id) {
        deploy.before = releases();
        started.push(deploy);
        if (world.chance(0.1)) process.timer(world.between(0, 2_000), terminate);
        if (world.chance(0.2)) world.timer(world.between(0, 30), () => strike(world, process));
      }
      return { exit: await front.command().catch(() => 1), conflicted: false };
    }
    const store = new ConfigLocks(configs.clientFor(process));
    const progress = { say: (...lines) => (deploy.output += `${lines.join('\n')}\n`), update() {}, finish() {} };
    const deps = { clock: process, progress, tracer: TELEMETRY.tracer, context: ROOT_CONTEXT };
    const locks = new Locks({ stores: [store], name: 'shop', holder: { id, actor: id }, timeoutMs: 600_000 }, deps);
    const command = { retries: 0, run: runCommand, cannotRepeat: () => undefined };
    const options = { locks, store: memoryStore(), undoes: true, capMs: 60_000, stop: stop.signal };
    const journal = new Journal({ ...options, clusters: [front as any] }, deps);
    const request = { journal, command, logLines: 0, unguarded: () => [], rejected: () => [], abandon: abandon.signal };
    const faultsBefore = world.faultCount;
    const exit = await process.accept(() => runDeploy(request, deps));
    deploy.exit = exit === 'SIGTERM' ? 143 : ((exit as number) ?? KILLED);
    if (world.faultCount > faultsBefore) deploy.fault = 'faults';
    if (!deploy.before && (deploy.exit !== KILLED || deploy.applied.length > 0)) unstarted.push(deploy);
  }

  const pipelines = [0, 1, 2].map(async (pipeline) => {
    for (let count = 0; count < DEPLOYS_EACH; count++) await deployOnce(pipeline, `r${pipeline}-${count}`);
  });
  await world.run(pipelines, [world.pick([10_000, 60_000]), () => strike(world, world.pick(running))]);
  const deploys = [...started, ...unstarted];
  const counts = { deploys: deploys.length };
  for (const { exit } of deploys) counts[`exit ${exit}`] = (counts[`exit ${exit}`] ?? 0) + 1;
  const violations = checkUnrecorded(deploys, releases()).map((detail) => ({ kind: 'bad-deploy', detail }));
  return { violations, excused: [], counts: { deploys: counts }, histories: [deploys] };
}
