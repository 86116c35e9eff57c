// A deploy lock is a lock on a Nomad variable, in one namespace. Nomad itself frees it if it is not renewed.
import { randomUUID } from 'node:crypto';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply } from '../../relay/http/message.ts';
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
import { type Caller, placeFor } from './api.ts';
import { VariableTickets } from './lock-tickets.ts';
import {
  DEPLOYS_FOLDER,
  LockVariables,
  MissingRight,
  parse,
  pathOf,
  TOO_OLD,
  type Variable,
} from './lock-variables.ts';
import { VariableRecords } from './records.ts';

const FORMAT = '1';
/** Nomad frees a lock twice the TTL after its last renewal, so 20 s. It allows no shorter TTL. */
const LEASE = { TTL: '10s', LockDelay: '1ms' };
const LOCK_PATH = new RegExp(`^${DEPLOYS_FOLDER}[\\da-f]{64}$`);
const UNLOCKED = "doesn't hold a lock";

export class DeployLocks implements LockStore {
  readonly place: string;
  readonly namespace: { readonly name: string; readonly isChosen: boolean };
  readonly tickets: TicketStore;
  readonly records: PieceStore;
  readonly #variables: LockVariables;
  #hasCheckedRights = false;
  /** The last try was refused, so no grant of ours can have been lost on its way back. */
  #wasBusy = false;

  constructor(client: HttpClient, caller: Caller, isChosen = true) {
    const { namespace } = caller;
    const variables = new LockVariables(client, caller);
    this.#variables = variables;
    this.place = placeFor(caller);
    this.records = new VariableRecords(variables, isChosen);
    this.namespace = { name: namespace, isChosen };
    this.tickets = new VariableTickets(variables);
  }

  async acquire(name: string, holder: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const path = pathOf(name);
    await this.#checkRights(path, signal);
    // Even a refused `lock-acquire` is a write to Nomad's log, so a waiter asks first.
    const mayBeFree = !this.#wasBusy || (await this.#isFree(path, signal));
    this.#wasBusy = false;
    const granted = mayBeFree ? await this.#lock(name, holder, signal) : undefined;
    // Nomad grants a lock to its holder again, but only a renewal restarts its timer.
    if (granted && (await this.#sendRenewal(path, holder.id, signal)).status === 200) {
      const lock: HeldLock = {
        renew: (next) => this.#renew(name, holder, granted.CreateIndex, next),
        release: (next) => this.#release(path, holder.id, next),
      };
      return { outcome: 'held', lock };
    }
    this.#wasBusy = !granted;
    return { outcome: 'busy', state: { ...stateOf(await this.#variables.read(path, signal)), name } };
  }

  async holder(name: string, signal: AbortSignal): Promise<Holder | undefined> {
    return stateOf(await this.#variables.read(pathOf(name), signal)).holder;
  }

  async list(signal: AbortSignal): Promise<ListedLock[]> {
    const listed = await this.#variables.listEverywhere(signal);
    const locks: ListedLock[] = [];
    for (const { Namespace: namespace, Path } of listed.filter(({ Path }) => LOCK_PATH.test(Path))) {
      const store = this.#in(namespace);
      const variable = await store.#variables.read(Path, signal);
      if (variable && !(await store.#isFree(Path, signal)))
        locks.push({ ...stateOf(variable), namespace, remove: (next) => store.#evict(variable, next) });
    }
    return locks;
  }

  /** `default` comes first, since a pipeline that names no namespace starts there. Regions have no order. */
  comesAfter(held: LockStore): boolean {
    if (!(held instanceof DeployLocks)) return true;
    const [ours, theirs] = [this.#variables.caller, held.#variables.caller];
    if (ours.region !== theirs.region || ours.namespace === 'default') return false;
    return theirs.namespace === 'default' || theirs.namespace < ours.namespace;
  }

  /** A token is often made for the one namespace that its job files name. */
  async fallback(error: unknown, name: string, signal: AbortSignal): Promise<LockStore | undefined> {
    if (this.namespace.isChosen || !(error instanceof MissingRight)) return undefined;
    const refusals: Error[] = [];
    const check = (namespace: string): Promise<void> =>
      this.#in(namespace)
        .#checkRights(pathOf(name), signal)
        .catch((refusal: Error) => {
          refusals.push(refusal);
          throw refusal;
        });
    const found = await this.#variables.firstWhere(check, signal);
    // Advice about a namespace that the token is meant for helps more than advice about `default`.
    if (!found && refusals[0]) throw refusals[0];
    return found === undefined ? undefined : this.#in(found);
  }

  /** Whether the token has the policy for locks in this namespace. Rejects if Nomad does not say. */
  async isAllowed(signal: AbortSignal): Promise<boolean> {
    try {
      await this.#checkRights(pathOf(''), signal);
      return true;
    } catch (error) {
      if (error instanceof MissingRight) return false;
      throw error;
    }
  }

  #in(namespace: string): DeployLocks {
    return new DeployLocks(this.#variables.client, { ...this.#variables.caller, namespace });
  }

  /** A token that could take the lock but not remove its variable must learn so before the command starts. */
  async #checkRights(path: string, signal: AbortSignal): Promise<void> {
    if (this.#hasCheckedRights) return;
    await this.#variables.read(path, signal);
    // At index 0, this deletes only a variable that does not exist.
    await this.#variables.delete(path, 0, signal);
    this.#hasCheckedRights = true;
  }

  /** Undefined if another has the lock. */
  async #lock(name: string, { id, actor, since }: Holder, signal: AbortSignal): Promise<Variable | undefined> {
    const path = pathOf(name);
    // Nomad shows a lock's id to management tokens alone, so it is an item too: `locks release` needs it.
    const body = { Lock: { ID: id, ...LEASE }, Items: { format: FORMAT, name, holder: id, actor, since } };
    const reply = await this.#variables.put(path, { 'lock-acquire': '' }, body, signal);
    const granted = reply.status === 200 ? parse<Variable | null>(reply) : undefined;
    if (!granted || granted.Lock) return granted ?? undefined;
    // Before 1.7 Nomad ignores `lock-acquire`, and stores a plain variable for everyone who asks.
    await this.#variables.delete(path, granted.ModifyIndex, signal);
    throw new PermanentError(TOO_OLD);
  }

  /** A refused renewal is no loss while the variable still names us, since any other holder writes its own name. */
  async #renew(name: string, holder: Holder, createIndex: number, signal: AbortSignal): Promise<'renewed' | 'lost'> {
    const path = pathOf(name);
    const reply = await this.#sendRenewal(path, holder.id, signal);
    if (reply.status === 200) return 'renewed';
    const variable = await this.#variables.read(path, signal);
    if (variable?.Items?.holder !== holder.id || variable.CreateIndex !== createIndex) return 'lost';
    if (!reply.body.includes(UNLOCKED)) throw new Error('a new leader has not yet restored the timers of its locks');
    // The lock expired during an outage. A holder that came and went since our read has deleted the variable.
    const granted = await this.#lock(name, holder, signal);
    if (granted?.CreateIndex === createIndex) return this.#renew(name, holder, createIndex, signal);
    if (granted) await this.#release(path, holder.id, signal);
    return 'lost';
  }

  /**
   * The variable of a killed holder stays until the next deploy. A renewal under a made-up id changes nothing, and its
   * refusal says whether the variable is still locked. A token that may only read cannot ask.
   */
  async #isFree(path: string, signal: AbortSignal): Promise<boolean> {
    const reply = await this.#sendRenewal(path, randomUUID(), signal).catch(() => undefined);
    return reply !== undefined && (reply.status === 404 || reply.body.includes(UNLOCKED));
  }

  #sendRenewal(path: string, ID: string, signal: AbortSignal): Promise<HttpReply> {
    return this.#variables.put(path, { 'lock-renew': '' }, { Lock: { ID } }, signal);
  }

  /** A live holder takes its lock again if it renews between the release and the delete, so this may need two goes. */
  async #evict({ Path, Items }: Variable, signal: AbortSignal): Promise<boolean> {
    const id = Items?.holder;
    if (!id) throw new PermanentError(`the variable ${Path} does not name its holder`);
    let wasHeld = false;
    while ((await this.#variables.read(Path, signal))?.Items?.holder === id) {
      wasHeld = true;
      await this.#release(Path, id, signal);
    }
    return wasHeld;
  }

  /** Nomad deletes no variable that is locked or has moved on, so the next holder's lock is safe. */
  async #release(path: string, ID: string, signal: AbortSignal): Promise<void> {
    await this.#variables.put(path, { 'lock-release': '' }, { Lock: { ID } }, signal).catch((error: Error) => {
      // An earlier try, whose reply was lost, has released it.
      if (!/variable doesn't (exist|hold a lock)/.test(error.message)) throw error;
    });
    const variable = await this.#variables.read(path, signal);
    if (variable?.Items?.holder === ID) await this.#variables.delete(path, variable.ModifyIndex, signal);
  }
}

function stateOf(variable: Variable | undefined): LockState {
  const { name, holder: id, actor, since } = variable?.Items ?? {};
  return {
    name: name ?? variable?.Path ?? '',
    holder: id && actor && since ? { id, actor, since } : undefined,
    version: String(variable?.ModifyIndex ?? 0),
  };
}
