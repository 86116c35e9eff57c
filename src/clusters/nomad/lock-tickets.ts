// A ticket in the queue for a deploy lock is a variable below the lock's path. docs/formats.md has the format.
import type { NewTicket, Ticket, TicketStore } from '../../release/lock-contract.ts';
import { type LockVariables, pathOf } from './lock-variables.ts';

const FORMAT = '1';

export class VariableTickets implements TicketStore {
  readonly #variables: LockVariables;

  constructor(variables: LockVariables) {
    this.#variables = variables;
  }

  /** A list shows no items, so all that the order needs is in the path and the indexes. */
  async list(name: string, signal: AbortSignal): Promise<Ticket[]> {
    const variables = this.#variables;
    const folder = folderOf(name);
    return (await variables.list(folder, signal)).map(({ Path, CreateIndex, ModifyIndex, idleMs }) => {
      const [id = '', rank] = Path.slice(folder.length).split('~');
      return {
        id,
        rank: Number(rank) || CreateIndex,
        version: String(ModifyIndex),
        idleMs,
        renew: (next) => this.#write(Path, ModifyIndex, name, next),
        remove: (next) => variables.delete(Path, undefined, next),
      };
    });
  }

  add(name: string, { id, rank }: NewTicket, signal: AbortSignal): Promise<void> {
    return this.#write(`${folderOf(name)}${id}${rank === undefined ? '' : `~${rank}`}`, 0, name, signal);
  }

  /** Nomad moves the index even if the items stay the same. */
  async #write(path: string, index: number, name: string, signal: AbortSignal): Promise<void> {
    await this.#variables.put(path, { cas: String(index) }, { Items: { format: FORMAT, name } }, signal);
  }
}

function folderOf(name: string): string {
  return `${pathOf(name)}/queue/`;
}
