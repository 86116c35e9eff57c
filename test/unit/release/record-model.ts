// One place's stored records in memory, with the real recorder over them.
import { ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { systemClock } from '../../../src/abort.ts';
import { History } from '../../../src/release/history.ts';
import { pieceName } from '../../../src/release/lock-contract.ts';
import { Recorder } from '../../../src/release/recorder.ts';

export const NEVER = new AbortController().signal;

export function recordModel({ maxBytes = 100_000, maxReleases = 10 } = {}) {
  const stored = new Map<string, { id: any; data: Buffer }>();
  const said: string[] = [];
  const pieceOf = (label: string) => ({
    ...stored.get(label).id,
    label,
    read: async () => stored.get(label),
    remove: async () => stored.delete(label),
  });
  const records = {
    maxBytes,
    list: async () => [...stored.keys()].map(pieceOf),
    async add(_name, id, data) {
      const label = `${id.kind} ${pieceName(id)}`;
      if (stored.has(label)) return undefined;
      stored.set(label, { id, data });
      return pieceOf(label);
    },
  };
  const store: any = { place: 'here', records };
  const cluster: any = {
    name: 'model',
    locksAt: (place) => (place === store.place ? store : undefined),
    restore: async ({ intent }, effect) => [intent, effect],
    compare: (before, after) => ({ changed: before.image === after.image ? [] : ['image'], values: [] }),
    read: async (_place, objects) => new Map(objects.map(({ key, spec }) => [key, spec])),
    planRollback: async (_place, moves) => ({ writes: moves, refusals: [], notes: [] }),
  };
  const locks: any = { stores: [store], confirm: async () => {}, extend: async () => {} };
  const progress = { say: (...lines) => said.push(...lines), update() {}, finish() {} };
  const deps = { clock: systemClock, progress, tracer: trace.getTracer('test'), context: ROOT_CONTEXT };
  let count = 0;
  const options = () => {
    const begun = { id: `id-${++count}`, holder: 'holder', actor: 'ci' };
    return { name: 'shop', clusters: [cluster], locks, stop: NEVER, maxReleases, begun };
  };
  const intent = (name: string, seq = 0, more = {}): any => ({
    is: 'intent',
    seq,
    cluster: 'model',
    place: 'here',
    key: name,
    kind: 'service',
    name,
    exists: true,
    removes: false,
    intent: {},
    ...more,
  });

  /** A release that has recorded a write to each of these, and has no end yet. */
  async function begin(...names: string[]) {
    const recorder = new Recorder(options(), deps);
    await recorder.enter();
    for (const [seq, name] of names.entries()) await recorder.append(intent(name, seq));
    return recorder;
  }

  /** Each change is `{ before, after }` by name. Resolves to the summary's line. */
  async function release(changes: Record<string, any>, status: any = 'deployed') {
    const recorder = await begin(...Object.keys(changes));
    const results = Object.entries(changes).map(([name, change]) => ({
      key: name,
      kind: 'service',
      name,
      place: 'here',
      isKept: status === 'deployed',
      action: change.before ? (change.after ? 'changed' : 'removed') : 'created',
      ...change,
    }));
    const line = await recorder.end({ status, results });
    await recorder.tidied;
    return line;
  }

  const history = () => History.list(store, 'shop', progress.say, NEVER);
  const finished = async () => (await history()).finished(NEVER);
  const statuses = async () => (await finished()).map(({ revision, ended }) => `${revision.number} ${ended.status}`);
  return { stored, said, records, cluster, locks, deps, options, intent, begin, release, history, finished, statuses };
}

export const image = (from: number | undefined, to: number | undefined, more = {}) => ({
  before: from && { image: from },
  after: to && { image: to },
  ...more,
});
