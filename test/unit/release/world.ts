// A cluster in memory and a virtual clock, for the real release code.
import { ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { sleep } from '../../../src/abort.ts';
import { deploy as runDeploy } from '../../../src/release/deploy.ts';
import { Journal } from '../../../src/release/journal.ts';
import { memoryStore } from '../../../src/release/record.ts';
import { Locks } from '../../../src/release/locks.ts';
import { manualClock, settled } from '../guard/clock.ts';
import { lockModel } from './lock-model.ts';

export function world() {
  const { timer, advance } = manualClock();
  const time = { monotonic: 0, suspended: 0 };
  const clock = {
    timer,
    monotonicMs: () => time.monotonic,
    wallMs: () => time.monotonic + time.suspended,
    random: () => 0.5,
  };
  async function pass(ms: number) {
    for (let passed = 0; passed < ms; passed += 100) {
      await settled();
      time.monotonic += 100;
      advance(100);
    }
    await settled();
  }

  const cluster = lockModel(clock);
  const { storeFor } = cluster;

  /** Starts a `run --atomic`. Its command runs until `end` is called. */
  function start(
    actor: string,
    {
      changes = [],
      timeoutMs = 60_000,
      store = storeFor(actor),
      retries = 0,
      journal: faults,
      obstacle,
      undo = true,
      capMs,
      ...options
    }: any = {},
  ) {
    const [stop, abandon] = [new AbortController(), new AbortController()];
    const run: any = { said: [], starts: 0, signal: (name) => stop.abort(name), abandon: () => abandon.abort() };
    const command = {
      retries,
      cannotRepeat: () => obstacle,
      run: () =>
        new Promise((resolve) => {
          run.starts++;
          run.end = (exit, conflicted = false) => resolve({ exit, conflicted });
        }),
    };
    const progress = { say: (...lines) => run.said.push(...lines), update() {}, finish() {} };
    const deps = { clock, progress, tracer: trace.getTracer('test'), context: ROOT_CONTEXT };
    const locks = new Locks({ stores: [store], name: 'shop', holder: { id: actor, actor }, timeoutMs }, deps);
    const events = memoryStore();
    const model: any = { name: 'model', actionOf: ([action]) => action, track: ({ key }) => changes[key] };
    const journal = new Journal(
      { clusters: [model], locks, store: events, undoes: undo, capMs, stop: stop.signal },
      deps,
    );
    const send = (isUndo = false) => journal.intercept({ cluster: 'model', isUndo }, async () => undefined);
    for (const [seq, each] of changes.entries()) {
      const { kind, name, action } = each;
      Object.assign(each, { clock, awaitedAs: name, sendUndo: () => send(true) });
      void events.append({ is: 'intent', seq, cluster: 'model', key: seq, kind, name } as any);
      void events.append({ is: 'settled', seq, effect: action });
      journal.news.on(
        'dismissal',
        () => journal.dismissals.has(name) && each.dismissWaiters?.(journal.dismissals.get(name)),
      );
    }
    run.tracking = Object.assign(journal, faults);
    run.write = () =>
      send().then(
        () => 'sent',
        (error) => error.message,
      );
    const request = { journal, command, logLines: 0, unguarded: () => [], rejected: () => [], abandon: abandon.signal };
    void runDeploy({ ...request, ...options }, deps).then((exit) => {
      Object.assign(run, { exit, endedAt: time.monotonic });
    });
    return run;
  }
  return { time, clock, pass, cluster, start };
}

// Each of these gives an object's finding at a time, in seconds.
export const healthy = () => ({ state: 'healthy', detail: '' });
export const crashing = () => ({ state: 'paused', detail: 'exit 1' });
export const endless = () => starting();
export const running = () => ({ state: 'running', detail: '1 running' });
export const completed = () => ({ state: 'healthy', detail: '1 of 1 completed', isFinal: true });
export const starting = (more = {}) => ({
  state: 'starting',
  detail: '0 of 1 running',
  progress: 0,
  allowanceMs: 0,
  isTroubled: false,
  ...more,
});
export const until =
  (seconds, before, after) =>
  (now, ...rest) =>
    (now < seconds ? before : after)(now, ...rest);

/** A changed service. `undone` counts the undos that the gate let through, and `undoneAt` is the time of the last. */
export function change(name: string, findingAt: any = healthy, { after = healthy, ...rest }: any = {}) {
  const seconds = () => self.clock.monotonicMs() / 1000;
  const watchOf = (find) => ({
    look: async (excused) => find(seconds(), excused),
    pause: (hurry) => sleep(self.clock, 1_000, hurry),
  });
  const self = {
    kind: 'service',
    name,
    action: 'changed',
    watch: watchOf(findingAt),
    undone: 0,
    async undo() {
      if (self.isOneShot) return { outcome: 'one-shot' };
      if (self.action === 'unchanged') return { outcome: 'unchanged' };
      if (self.action === 'removed') return { outcome: 'left', reason: 'the command removed it' };
      await self.sendUndo();
      self.undone++;
      self.undoneAt = seconds();
      if (self.action === 'created') return { outcome: 'removed' };
      return { outcome: 'restored', watch: watchOf(after), caveat: self.caveat };
    },
    ...rest,
  };
  return self;
}

/** Runs one deploy to its end. Its command ends at once. */
export async function deploy(changes, { exit = 0, ...options }: any = {}) {
  const { start, pass, cluster, time } = world();
  const run = start('a', { changes, ...options });
  await pass(100);
  run.end(exit);
  while (run.exit === undefined && time.monotonic < 8_000_000) await pass(1_000);
  return Object.assign(run, { seconds: run.endedAt / 1000, lock: cluster.lock });
}
