// A deploy lock is a config object: Swarm lets one create of a name win, and one update of a version.
// A delete is not conditional, so a config never passes from one holder to the next. Each holder creates its own and
// deletes it by id, and a delete that comes late finds nothing. docs/formats.md has the format.
import type { HttpClient } from '../../relay/http/client.ts';
import { PermanentError } from '../../release/contract.ts';
import type {
  HeldLock,
  Holder,
  ListedLock,
  LockAttempt,
  LockState,
  LockStore,
  PieceStore,
  TicketStore,
} from '../../release/lock-contract.ts';
import { type Config, hashOf, LockConfigs } from './lock-configs.ts';
import { ConfigTickets } from './lock-tickets.ts';
import { SWARM } from './names.ts';
import { ConfigRecords } from './records.ts';

const FORMAT = '1';
const PREFIX = 'specgate-lock-';
/** Swarm allows 64 characters in a config's name. */
const READABLE_CHARS = 24;
const DESCRIPTION = 'A deploy lock. `specgate locks` shows who holds it.';
const LABELS = {
  format: 'specgate.lock.format',
  name: 'specgate.lock.name',
  holder: 'specgate.lock.holder',
  actor: 'specgate.lock.actor',
  since: 'specgate.lock.since',
} as const;

export class ConfigLocks implements LockStore {
  readonly place = SWARM;
  readonly tickets: TicketStore;
  readonly records: PieceStore;
  readonly #configs: LockConfigs;
  /** The lock that was free, with nobody waiting, at the first look at its queue. */
  #seenFree: string | undefined;

  constructor(client: HttpClient) {
    this.#configs = new LockConfigs(client);
    const tickets = new ConfigTickets(this.#configs);
    let looks = 0;
    const list: TicketStore['list'] = async (name, signal) => {
      if (looks++ > 0) return tickets.list(name, signal);
      // Most deploys find neither a queue nor a holder, so they ask for both at once.
      const [waiting, found] = await Promise.all([tickets.list(name, signal), this.#find(name, signal)]);
      if (waiting.length === 0 && !found) this.#seenFree = name;
      return waiting;
    };
    this.tickets = { list, add: (...ticket) => tickets.add(...ticket) };
    this.records = new ConfigRecords(this.#configs);
  }

  async acquire(name: string, holder: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const configs = this.#configs;
    // A waiter only reads the lock, so the daemon has no refused write to log.
    const isFree = this.#seenFree === name;
    this.#seenFree = undefined;
    const found = isFree ? undefined : await this.#find(name, signal);
    if (found) {
      checkFormat(found);
      const owner = holderOf(found);
      if (owner?.id === holder.id && (await configs.relabel(found, found.Spec.Labels ?? {}, signal)))
        return this.#held(name, found.ID);
      if (owner) return { outcome: 'busy', state: stateOf(found) };
      await configs.remove(found.ID, signal);
    }
    const id = await configs.create(configName(name), labelsFor(name, holder), DESCRIPTION, signal);
    if (id) return this.#held(name, id);
    const winner = await this.#find(name, signal);
    return { outcome: 'busy', state: winner ? stateOf(winner) : { name, version: '' } };
  }

  /** Takes the holder's name off the config, unless it was renewed. Whoever finds it so deletes it. */
  async takeOver({ name, version }: LockState, holder: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const found = await this.#find(name, signal);
    if (found && stateOf(found).version === version) await this.#configs.relabel(found, labelsFor(name), signal);
    return this.acquire(name, holder, signal);
  }

  async holder(name: string, signal: AbortSignal): Promise<Holder | undefined> {
    const found = await this.#find(name, signal);
    return found && holderOf(found);
  }

  async list(signal: AbortSignal): Promise<ListedLock[]> {
    const configs = await this.#configs.list({ label: [LABELS.format] }, signal);
    return configs.map((config) => ({ ...stateOf(config), remove: (next) => this.#configs.remove(config.ID, next) }));
  }

  #held(name: string, id: string): LockAttempt {
    const lock: HeldLock = {
      renew: (signal) => this.#renew(name, id, signal),
      release: (signal) => this.#configs.remove(id, signal),
      releaseShowsLoss: true,
    };
    return { outcome: 'held', lock };
  }

  async #renew(name: string, id: string, signal: AbortSignal): Promise<'renewed' | 'lost'> {
    for (;;) {
      const found = await this.#find(name, signal);
      if (found?.ID !== id || !holderOf(found)) return 'lost';
      if (await this.#configs.relabel(found, found.Spec.Labels ?? {}, signal)) return 'renewed';
    }
  }

  async #find(name: string, signal: AbortSignal): Promise<Config | undefined> {
    const wanted = configName(name);
    return (await this.#configs.list({ name: [wanted] }, signal)).find(({ Spec }) => Spec.Name === wanted);
  }
}

/** Swarm's names have few characters and no letter case. The hash keeps apart what the readable part does not. */
function configName(name: string): string {
  const readable = name
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .slice(0, READABLE_CHARS);
  return `${PREFIX}${readable}-${hashOf(name)}`;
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
  const { ID, Version, Spec, idleMs } = config;
  return {
    name: Spec.Labels?.[LABELS.name] ?? Spec.Name,
    holder: holderOf(config),
    version: `${ID} ${Version.Index}`,
    idleMs,
  };
}
