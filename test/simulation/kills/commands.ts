// `run --atomic`, `rollback` and `recover`, wired as src/cli does it: the real front, guard, Swarm adapter and release code.
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { sleep } from '../../../src/abort.ts';
import { createDockerFront } from '../../../src/fronts/docker/front.ts';
import { serveOwn } from '../../../src/fronts/shared/deploy-routes.ts';
import { Guard } from '../../../src/guard/guard.ts';
import { Ledger } from '../../../src/guard/ledger.ts';
import { adopt } from '../../../src/release/adopt.ts';
import { deploy } from '../../../src/release/deploy.ts';
import { Journal } from '../../../src/release/journal.ts';
import { Locks } from '../../../src/release/locks.ts';
import { recover } from '../../../src/release/recover.ts';
import { Recorder } from '../../../src/release/recorder.ts';
import { chooseTarget, planRollback } from '../../../src/release/rollback.ts';
import { TELEMETRY, UNOBSERVED } from '../telemetry.ts';
import type { Mortal } from './mortal.ts';
import { type Call, deployStack, type Release, STACK } from './stack.ts';

/** So few that each release removes an old record. */
const MAX_RELEASES = 3;
const VERIFY_MS = 400;
const LIMITS = {
  maxBodyBytes: 1e6,
  maxDepth: 64,
  maxAttempts: 5,
  maxQueue: 100,
  maxWaitMs: 60_000,
  writeTimeoutMs: 30_000,
};

export type Command =
  | ({ is: 'script' | 'plan'; verifyExit?: number; stopAfterMs?: number } & Release)
  | { is: 'rollback'; revision?: number; version: number }
  | { is: 'recover' };

/** Call it from an event of the process. */
export async function execute(command: Command, process: Mortal, actor: string, say: (line: string) => void) {
  const { client } = process;
  const guard = new Guard(LIMITS as any, process.timer);
  client.upstream = { client, endpoint: { url: 'the model of Swarm' } };
  const sidecar: any = {
    upstream: client.upstream,
    clock: process,
    guard,
    ledger: new Ledger(1e7),
    budget: { reserve: () => ({ release() {} }) },
    limits: LIMITS,
    telemetry: { ...TELEMETRY, parent: ROOT_CONTEXT },
    writes: { begin: () => ({ ...UNOBSERVED, describeWith() {} }) },
    policy: 'spec',
    keep: [],
  };
  const open = await createDockerFront(sidecar, true).openCluster();
  const clusters = [open.cluster];
  const store = open.cluster.locks;
  const install = (journal: Journal) => {
    guard.intercept = journal.intercept;
    open.join(journal);
  };

  const progress = { say: (...lines: string[]) => lines.forEach(say), update() {}, finish() {} };
  const deps = { clock: process, progress, tracer: TELEMETRY.tracer, context: ROOT_CONTEXT };
  const [stop, never] = [new AbortController(), new AbortController().signal];
  const locks = new Locks({ stores: [store], name: STACK, holder: { id: actor, actor }, timeoutMs: 600_000 }, deps);
  const begun = { id: actor, holder: actor, actor };
  const release = { name: STACK, clusters, locks, stop: stop.signal, maxReleases: MAX_RELEASES, begun };
  const common = { abandon: never, logLines: 0, capMs: undefined };
  if (command.is === 'recover') return (await recover({ ...release, ...common, install }, deps)).exit;

  const recorder = new Recorder({ ...release, adopt: (history) => adopt(history, release, deps) }, deps);
  const journal = new Journal({ ...release, store: recorder, undoes: true, capMs: undefined }, deps);
  install(journal);
  const request = { ...common, journal, unguarded: () => [], rejected: () => [] };
  const once = (run: () => Promise<number>) => ({
    retries: 0,
    cannotRepeat: () => undefined,
    run: async () => ({ exit: await run(), conflicted: false }),
  });
  if (command.is === 'rollback') {
    const plan = async () => {
      await recorder.enter();
      const history = await recorder.list(store);
      const choice = chooseTarget(history, await history.finished(never), command.revision, open.cluster);
      const planned = await planRollback(choice, clusters, (other) => recorder.list(other), never);
      recorder.reached = planned.reached;
      return planned;
    };
    return deploy({ ...request, command: once(async () => 0), plan }, deps);
  }

  const { verifyExit, stopAfterMs } = command;
  const collected = command.is === 'plan' ? open.collect(STACK, false) : undefined;
  const run = () => {
    if (stopAfterMs !== undefined) process.timer(stopAfterMs, () => stop.abort('SIGTERM'));
    return deployStack(command, callThrough(client, sidecar));
  };
  const verify = (signal: AbortSignal) => sleep(process, VERIFY_MS, signal).then(() => verifyExit);
  return deploy(
    { ...request, command: once(run), plan: collected, verify: verifyExit === undefined ? undefined : verify },
    deps,
  );
}

/** Serves a client's request by the front's route, as the relay would. */
function callThrough(client, sidecar): Call {
  return async (method, target, json) => {
    const body = json === undefined ? undefined : Buffer.from(JSON.stringify(json));
    const request = { method, target, headers: ['Content-Type', 'application/json'], body };
    if (method !== 'GET') return serveOwn(client.api, sidecar, request);
    const route = client.api.route(request);
    const reply = await client.fetch(request, {}).catch(() => ({ status: 502 }));
    route.watch?.({ statusCode: reply.status })?.(reply.body);
    return reply;
  };
}
