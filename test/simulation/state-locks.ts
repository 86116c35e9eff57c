// Terraform runs on one state, through the real lock rules, on a model of Swift in which the last writer wins.
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { StateLocks } from '../../src/fronts/shared/state-lock/locks.ts';
import { Guard } from '../../src/guard/guard.ts';
import { checkHolders, countHolds, type LockHistory } from '../robustness/validate/holders.ts';
import { Process, strike, supervise } from './process.ts';
import { TELEMETRY, UNOBSERVED } from './telemetry.ts';
import type { Findings, World } from './world.ts';

const [LOCK, STATE] = ['tfstate.tf.lock', 'tfstate.tf'];
const RUNS_EACH = 4;
const LIMITS = { maxQueue: 64, maxWaitMs: 30_000, writeTimeoutMs: 30_000, maxAttempts: 8 };

const reply = (status: number, body: Buffer = Buffer.alloc(0), etag = '') => ({
  status,
  headers: ['etag', etag],
  body,
});

class Swift {
  readonly #world: World;
  readonly #objects = new Map<string, { body?: Buffer; stamp: number; expiresAt: number }>();

  constructor(world: World) {
    this.#world = world;
  }

  get(name: string) {
    const { body, stamp, expiresAt } = this.#objects.get(name) ?? {};
    return body && this.#world.now < expiresAt ? reply(200, body, String(stamp)) : reply(404);
  }

  /** A proxy checks the condition and stamps the write by its own clock, and stores it later. No body is a delete. */
  async write(name: string, body: Buffer | undefined, skewMs: number, { ifAbsent = false, seconds = Infinity } = {}) {
    const world = this.#world;
    const stamp = world.now + skewMs;
    if (ifAbsent && this.get(name).status === 200) return reply(412);
    await world.sleep(world.between(1, world.pick([10, 100])));
    if (this.#objects.get(name)?.stamp > stamp) return reply(body ? 202 : 409, undefined, String(stamp));
    this.#objects.set(name, { body, stamp, expiresAt: Math.floor(stamp / 1000 + seconds) * 1000 });
    return reply(body ? 201 : 204, undefined, String(stamp));
  }
}

export async function simulateStateLocks(world: World): Promise<Findings> {
  const swift = new Swift(world);
  const members = [0, 1, 2];
  const skews = members.map(() => world.between(-400, 400));
  const sidecarOf = supervise(() => {
    const clock = new Process(world);
    const context: any = {
      clock,
      guard: new Guard(LIMITS, clock.timer),
      limits: LIMITS,
      policy: 'spec',
      writes: { begin: () => UNOBSERVED },
      telemetry: TELEMETRY,
    };
    return { process: clock, locks: new StateLocks('swift', context) };
  });
  const history: LockHistory = { lock: LOCK, holds: [], refusals: 0, final: [] };
  const listIn = ({ status, body }) => (status === 200 ? JSON.parse(body.toString()) : []);

  async function apply(member: number, id: string) {
    let inFlight = 0;
    /** One request of Terraform's. `handle` is the front's part. */
    async function call(handle: (front: any) => Promise<any>) {
      const { process, locks } = sidecarOf(member);
      const get = (name, { signal }: any = {}) => process.request(() => swift.get(name), signal);
      const write = (name, body, { signal }: any = {}, options = {}) => {
        inFlight++;
        const serve = () => swift.write(name, body, skews[member], options);
        return process.request(serve, signal, { ended: () => inFlight-- });
      };
      const store = { read: get, stat: get, put: (name, body, seconds, side) => write(name, body, side, { seconds }) };
      const request = {
        run: id,
        container: 'account/states',
        lockName: LOCK,
        store,
        context: ROOT_CONTEXT,
        hangUp: new AbortController().signal,
        errorReply: ({ status }) => reply(status),
      };
      return (await process.accept(() => handle({ locks, request, get, write }))) ?? reply(503);
    }

    const body = Buffer.from(JSON.stringify({ ID: id, Who: 'simulation' }));
    const putLock = (conditional: boolean) =>
      call(({ locks, request, write }) => {
        const send = (ifAbsent, side) => write(LOCK, body, side, { ifAbsent });
        return locks.putLock(request, { body, conditional, send });
      });

    async function addToState() {
      const read = await call(({ get }) => get(STATE));
      if (read.status === 503) return false;
      await world.sleep(world.pick([50, 300, 2_500]));
      if (world.chance(0.3)) await putLock(false);
      const state = Buffer.from(JSON.stringify([...listIn(read), id]));
      const { status } = await call(({ locks, request, write }) => {
        const send = () => write(STATE, state);
        // A restarted sidecar does not know the run, and cannot tell a dropped write. That is a stated exception.
        return locks.hasTaken(request) ? locks.putState(request, { stateName: STATE, send }) : Promise.resolve();
      });
      return status < 300;
    }

    /** As in the runs on a real Swift, a run removes its own lock even after a failure, once its writes have landed. */
    async function unlock() {
      if (inFlight > 0) return false;
      const read = await call(async ({ locks, request, get }) => {
        const found = await get(LOCK);
        if (found.status === 200) locks.lockWasRead(request, found.body);
        return found;
      });
      if (read.status === 503) return false;
      if (!read.body.equals(body)) return true;
      const remove = ({ locks, request, write }) => locks.deleteLock(request, (side) => write(LOCK, undefined, side));
      return (await call(remove)).status < 300;
    }

    const { status } = await putLock(true);
    if (status === 412) history.refusals++;
    if (status < 300) {
      const start = world.now;
      const wrote = await addToState();
      history.holds.push({ id, member, wrote, start, end: world.now });
    }
    while (!(await unlock())) await world.sleep(1_000);
  }

  const clients = [...members, 0].map(async (member, client) => {
    for (let run = 0; run < RUNS_EACH; run++) {
      await world.sleep(world.between(0, world.pick([20, 3_000])));
      await apply(member, `${client}-${run}`);
    }
  });
  await world.run(clients, [world.pick([5_000, 30_000]), () => strike(world, sidecarOf(world.pick(members)).process)]);
  history.final = listIn(swift.get(STATE));
  const counts = { swift: countHolds(history) };
  return { violations: checkHolders(history), excused: [], counts, histories: [history] };
}
