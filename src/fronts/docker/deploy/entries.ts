// The command's writes to services, in order, and the changes that they come to.
import type { JsonObject } from '../../../json/value.ts';
import type { Change } from '../../../release/contract.ts';
import { toChange, unsettledChange } from './changes.ts';
import type { Cluster } from './cluster.ts';
import type { Daemon } from './daemon.ts';
import { type Answer, type Intent, nameIn, type Step, settle } from './steps.ts';

export interface Entry {
  readonly intent: Intent;
  readonly answer: Answer;
  readonly byProvisioner: boolean;
  /** Absent until it is known what the write stored. */
  step?: Step | 'none';
}

/** The entries of one service, and what has been made of them since the latest. */
interface Page {
  readonly entries: readonly Entry[];
  change?: Change;
  /** Why its rollout has failed. */
  dismissal?: string;
}

export class Entries {
  readonly #cluster: Cluster;
  /** By the service's id. A create whose reply was lost goes by its name until the id is known. */
  readonly #pages = new Map<string, Page>();
  readonly #removedNames = new Set<string>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  add(entry: Entry): void {
    const { intent, answer } = entry;
    const createdId = answer.outcome === 'applied' ? answer.id : undefined;
    const id = 'service' in intent ? intent.service.ID : (createdId ?? nameIn(intent));
    // The id of a service whose create got no reply shows only in the next write to it.
    const lostKey = intent.verb === 'create' || id === nameIn(intent) ? undefined : nameIn(intent);
    const earlier = [lostKey, id].flatMap((key) => (key === undefined ? [] : (this.#pages.get(key)?.entries ?? [])));
    if (lostKey !== undefined) this.#pages.delete(lostKey);
    if (intent.verb === 'remove' && !earlier.some((each) => each.intent.verb === 'create'))
      this.#removedNames.add(nameIn(intent));
    this.#pages.set(id, { entries: [...earlier, entry] });
  }

  has(id: string): boolean {
    return this.#pages.has(id);
  }

  /** The specs that the command's updates have replaced. */
  earlierSpecs(): JsonObject[] {
    const entries = [...this.#pages.values()].flatMap((page) => page.entries);
    return entries.flatMap(({ intent }) => (intent.verb === 'update' ? [intent.service.Spec] : []));
  }

  dismissalOf(id: string): string | undefined {
    return this.#pages.get(id)?.dismissal;
  }

  async settle(entry: Entry, daemon: Daemon, signal?: AbortSignal): Promise<void> {
    const step = entry.step ?? (await settle(daemon, this.#cluster.slots, entry, signal));
    entry.step ??= step;
  }

  known(): Change[] {
    return [...this.#pages.values()].flatMap((page) => this.#changeOf(page) ?? []);
  }

  /** Tries once to learn what each write stored. A service that cannot be read holds up no other. */
  async changes(signal: AbortSignal): Promise<Change[]> {
    const changeOf = (page: Page): Promise<Change | undefined> =>
      this.#settled(page, signal).catch(() => {
        const { intent } = page.entries[0] as Entry;
        const isRemoved = page.entries.some((entry) => entry.intent.verb === 'remove');
        const action = isRemoved ? 'removed' : intent.verb === 'create' ? 'created' : 'changed';
        return unsettledChange(nameIn(intent), action, (later) => this.#settled(page, later));
      });
    return (await Promise.all([...this.#pages.values()].map(changeOf))).flatMap((change) => change ?? []);
  }

  async #settled(page: Page, signal: AbortSignal): Promise<Change | undefined> {
    for (const entry of page.entries) await this.settle(entry, this.#cluster.daemon({ signal }), signal);
    return this.#changeOf(page);
  }

  #changeOf(page: Page): Change | undefined {
    const { entries } = page;
    if (page.change || entries.some(({ step }) => !step)) return page.change;
    const steps = entries.flatMap(({ step }) => (step && step !== 'none' ? step : []));
    page.change = toChange(steps, this.#cluster, {
      isReplacement: this.#removedNames.has(steps[0]?.name ?? ''),
      byProvisioner: entries.some(({ byProvisioner }) => byProvisioner),
      dismissWaiters: (reason) => (page.dismissal = reason),
    });
    return page.change;
  }
}
