// A ticket in the queue for a deploy lock is a config object of its own. docs/formats.md has the format.
import type { NewTicket, Ticket, TicketStore } from '../../release/lock-contract.ts';
import { type Config, hashOf, type LockConfigs } from './lock-configs.ts';

const FORMAT = '1';
const DESCRIPTION = 'A place in the queue for a deploy lock. It goes by itself.';
const LABELS = {
  format: 'specgate.queue.format',
  name: 'specgate.queue.name',
  actor: 'specgate.queue.actor',
  rank: 'specgate.queue.rank',
} as const;

export class ConfigTickets implements TicketStore {
  readonly #configs: LockConfigs;

  constructor(configs: LockConfigs) {
    this.#configs = configs;
  }

  async list(name: string, signal: AbortSignal): Promise<Ticket[]> {
    const prefix = prefixOf(name);
    const configs = await this.#configs.list({ name: [prefix] }, signal);
    return configs
      .filter(({ Spec }) => Spec.Labels?.[LABELS.format] === FORMAT)
      .map((config) => this.#ticketOf(config, config.Spec.Name.slice(prefix.length)));
  }

  async add(name: string, { id, actor, rank }: NewTicket, signal: AbortSignal): Promise<void> {
    const labels = { [LABELS.format]: FORMAT, [LABELS.name]: name, [LABELS.actor]: actor };
    const ranked = rank === undefined ? labels : { ...labels, [LABELS.rank]: String(rank) };
    await this.#configs.create(`${prefixOf(name)}${id}`, ranked, DESCRIPTION, signal);
  }

  /** Swarm does not keep the version at which it created a config, so the first renewal writes that down. */
  #ticketOf(config: Config, id: string): Ticket {
    const { ID, Version, Spec, idleMs } = config;
    const rank = Number(Spec.Labels?.[LABELS.rank]) || Version.Index;
    const labels = { ...Spec.Labels, [LABELS.rank]: String(rank) };
    return {
      id,
      rank,
      version: String(Version.Index),
      idleMs,
      renew: (signal) => this.#configs.relabel(config, labels, signal),
      remove: (signal) => this.#configs.remove(ID, signal),
    };
  }
}

function prefixOf(name: string): string {
  return `specgate-queue-${hashOf(name)}-`;
}
