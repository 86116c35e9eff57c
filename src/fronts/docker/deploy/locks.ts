// A deploy lock is a config object: Swarm lets one create of a name win, and one update of a version.
// A delete is not conditional, so a config never passes from one holder to the next. Each holder creates its own and
// deletes it by id, and a delete that comes late finds nothing. docs/deploys.md has the format.
import { createHash } from 'node:crypto';
import type { HttpClient } from '../../../relay/http/client.ts';
import { PermanentError } from '../../../release/contract.ts';
import type { HeldLock, Holder, LockAttempt, LockState, LockStore } from '../../../release/lock-contract.ts';
import { classify } from '../replies.ts';
import { Daemon, decode, refusal } from './daemon.ts';

const FORMAT = '1';
const PREFIX = 'specgate-lock-';
/** Swarm allows 64 characters in a config's name. */
const READABLE_CHARS = 24;
const HASH_CHARS = 24;
/** Swarm refuses a config with no data. */
const DATA = Buffer.from('A deploy lock. `specgate locks` shows who holds it.\n').toString('base64');
const LABELS = {
  format: 'specgate.lock.format',
  name: 'specgate.lock.name',
  holder: 'specgate.lock.holder',
  actor: 'specgate.lock.actor',
  since: 'specgate.lock.since',
} as const;

interface Config {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly Spec: { readonly Name: string; readonly Labels?: Record<string, string> };
}

export class ConfigLocks implements LockStore {
  readonly #client: HttpClient;

  constructor(client: HttpClient) {
    this.#client = client;
  }

  async acquire(name: string, holder: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const daemon = new Daemon(this.#client, { signal });
    // A waiter only reads, so the daemon has no refused write to log.
    const found = await find(daemon, name);
    if (found) {
      checkFormat(found);
      const owner = holderOf(found);
      if (owner?.id === holder.id && (await relabel(daemon, found, found.Spec.Labels ?? {})))
        return this.#held(name, found.ID);
      if (owner) return { outcome: 'busy', state: stateOf(found) };
      await remove(daemon, found.ID);
    }
    const body = { Name: configName(name), Labels: labelsFor(name, holder), Data: DATA };
    const reply = await daemon.call({ route: 'POST /configs/create', body });
    if (reply.status !== 409) return this.#held(name, decode<{ ID: string }>(reply).ID);
    const winner = await find(daemon, name);
    return { outcome: 'busy', state: winner ? stateOf(winner) : { name, version: '' } };
  }

  /** Takes the holder's name off the config, unless it was renewed. Whoever finds it so deletes it. */
  async takeOver({ name, version }: LockState, holder: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const daemon = new Daemon(this.#client, { signal });
    const found = await find(daemon, name);
    if (found && stateOf(found).version === version) await relabel(daemon, found, labelsFor(name));
    return this.acquire(name, holder, signal);
  }

  async list(signal: AbortSignal): Promise<LockState[]> {
    const configs = await new Daemon(this.#client, { signal }).list<Config>('configs', { label: [LABELS.format] });
    return configs.map(stateOf);
  }

  async remove(name: string, signal: AbortSignal): Promise<void> {
    const daemon = new Daemon(this.#client, { signal });
    const found = await find(daemon, name);
    if (found) await remove(daemon, found.ID);
  }

  #held(name: string, id: string): LockAttempt {
    const lock: HeldLock = {
      renew: (signal) => renew(new Daemon(this.#client, { signal }), name, id),
      release: (signal) => remove(new Daemon(this.#client, { signal }), id),
    };
    return { outcome: 'held', lock };
  }
}

/** Swarm moves the version even if the labels stay the same, and that is what a waiter looks for. */
async function renew(daemon: Daemon, name: string, id: string): Promise<'renewed' | 'lost'> {
  for (;;) {
    const found = await find(daemon, name);
    if (found?.ID !== id || !holderOf(found)) return 'lost';
    if (await relabel(daemon, found, found.Spec.Labels ?? {})) return 'renewed';
  }
}

async function find(daemon: Daemon, name: string): Promise<Config | undefined> {
  const wanted = configName(name);
  return (await daemon.list<Config>('configs', { name: [wanted] })).find(({ Spec }) => Spec.Name === wanted);
}

/** False if the config has changed or gone since it was read. */
async function relabel(
  daemon: Daemon,
  { ID, Version, Spec }: Config,
  labels: Record<string, string>,
): Promise<boolean> {
  const reply = await daemon.call({
    route: 'POST /configs/{id}/update',
    id: ID,
    query: { version: String(Version.Index) },
    body: { Name: Spec.Name, Labels: labels },
  });
  const { status } = classify(reply);
  if (status !== 'applied' && status !== 'stale' && reply.status !== 404) throw refusal(reply);
  return status === 'applied';
}

async function remove(daemon: Daemon, id: string): Promise<void> {
  const reply = await daemon.call({ route: 'DELETE /configs/{id}', id });
  if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
}

/** Swarm's names have few characters and no letter case. The hash keeps apart what the readable part does not. */
function configName(name: string): string {
  const readable = name
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .slice(0, READABLE_CHARS);
  return `${PREFIX}${readable}-${createHash('sha256').update(name).digest('hex').slice(0, HASH_CHARS)}`;
}

/** None of these is a stack's label, so `stack rm` and `--prune` pass the lock by. */
function labelsFor(name: string, holder?: Holder): Record<string, string> {
  const labels = { [LABELS.format]: FORMAT, [LABELS.name]: name };
  if (!holder) return labels;
  return { ...labels, [LABELS.holder]: holder.id, [LABELS.actor]: holder.actor, [LABELS.since]: holder.since };
}

function checkFormat({ Spec }: Config): void {
  if (Spec.Labels?.[LABELS.format] === FORMAT) return;
  throw new PermanentError(
    `the config ${Spec.Name} is not a lock of format ${FORMAT}; upgrade specgate, or remove it if no deploy is running`,
  );
}

function holderOf({ Spec: { Labels = {} } }: Config): Holder | undefined {
  const id = Labels[LABELS.holder];
  return id ? { id, actor: Labels[LABELS.actor] ?? '', since: Labels[LABELS.since] ?? '' } : undefined;
}

function stateOf(config: Config): LockState {
  const { ID, Version, Spec } = config;
  return { name: Spec.Labels?.[LABELS.name] ?? Spec.Name, holder: holderOf(config), version: `${ID} ${Version.Index}` };
}
