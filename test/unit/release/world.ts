// A cluster in memory and a virtual clock, for the real release code.
import { ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { runRelease } from '../../../src/release/release.ts';
import { manualClock, settled } from '../guard/clock.ts';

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

  /** Like Swarm's: an atomic version check, and no expiry of its own. */
  const cluster = { lock: undefined, version: 0, cutOff: new Set() };
  function storeFor(actor: string) {
    const reach = () => {
      if (cluster.cutOff.has(actor)) throw new Error('no route');
    };
    const attempt = (name, holder, isFree: boolean) => {
      reach();
      if (!isFree && cluster.lock.holder.id !== holder.id) return { outcome: 'busy', state: cluster.lock };
      const write = () => (cluster.lock = { name, holder, version: String(++cluster.version) });
      const isOurs = () => cluster.lock?.holder.id === holder.id;
      write();
      const renew = async () => {
        reach();
        return isOurs() && write() ? 'renewed' : 'lost';
      };
      const release = async () => {
        reach();
        if (isOurs()) cluster.lock = undefined;
      };
      return { outcome: 'held', lock: { renew, release } };
    };
    return {
      acquire: async (name, holder) => attempt(name, holder, !cluster.lock),
      takeOver: async (state, holder) =>
        attempt(state.name, holder, !cluster.lock || cluster.lock.version === state.version),
    };
  }

  /** Starts a `run --atomic`. Its command runs until `end` is called. */
  function start(actor: string, { changes = [], timeoutMs = 60_000, store = storeFor(actor), ...options }: any = {}) {
    const [stop, abandon] = [new AbortController(), new AbortController()];
    const run: any = { said: [], starts: 0, signal: (name) => (stop.signal.aborted ? abandon : stop).abort(name) };
    const track = (gate) => {
      run.write = () =>
        gate().then(
          () => 'sent',
          (error) => error.message,
        );
      return { changes: async () => changes };
    };
    const runCommand = () =>
      new Promise((resolve) => {
        run.starts++;
        run.end = (exit, conflicted = false) => resolve({ exit, conflicted });
      });
    const locks = [{ store, name: 'shop', holder: { id: actor, actor }, timeoutMs }];
    const release = {
      targets: [{ track }],
      locks,
      wait: true,
      waitTimeoutMs: 20_000,
      undo: true,
      retries: 0,
      runCommand,
    };
    const progress = { say: (...lines) => run.said.push(...lines), update() {}, finish() {} };
    const around = { clock, progress, tracer: trace.getTracer('test'), context: ROOT_CONTEXT };
    void runRelease({ ...release, stop: stop.signal, abandon: abandon.signal, ...options }, around).then((exit) => {
      run.exit = exit;
    });
    return run;
  }
  return { time, pass, cluster, start };
}

export const healthy = async () => ({ state: 'healthy', detail: '' });
export const crashing = async () => ({ state: 'paused', detail: 'exit 1' });
export const endless = (report, signal) =>
  new Promise((_resolve, reject) => {
    report('0 of 1 running');
    signal.addEventListener('abort', () => reject(new Error('aborted')));
  });

/** A changed service. `undone` counts the undos that the gate let through. */
export function change(name: string, watch: any = healthy, { after = healthy, ...rest }: any = {}) {
  const self = {
    kind: 'service',
    name,
    action: 'changed',
    watch,
    undone: 0,
    async undo({ gate }) {
      await gate();
      self.undone++;
      return self.action === 'created' ? { outcome: 'removed' } : { outcome: 'restored', watch: after };
    },
    ...rest,
  };
  return self;
}
