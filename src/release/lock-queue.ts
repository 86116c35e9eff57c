// One waiter's part in the queue for a lock. Each waiter stores a ticket, and only the first in line tries the lock.
import type { Clock } from '../abort.ts';
import type { NewTicket, Ticket, TicketStore } from './lock-contract.ts';
import { Silence } from './silence.ts';

const RENEW_MS = 5_000;
/** With the 5 s that may pass before a waiter sees the last renewal, a dead waiter costs at most a lease. */
const TICKET_MS = 10_000;
/** A waiter looks this much less often for each waiter ahead of it, so that a long queue costs the cluster little. */
const PAUSE_PER_PLACE_MS = 1_000;

export class LockQueue {
  /** Once set, the next look stores our ticket. A deploy that finds no queue and a free lock never needs one. */
  isJoined = false;
  readonly #store: TicketStore;
  readonly #name: string;
  readonly #clock: Clock;
  readonly #silence: Silence;
  #ticket: NewTicket;
  #renewedAt = Number.NEGATIVE_INFINITY;
  #own: Ticket | undefined;
  #ahead: readonly Ticket[] = [];

  constructor(store: TicketStore, name: string, ticket: NewTicket, clock: Clock) {
    this.#store = store;
    this.#name = name;
    this.#ticket = ticket;
    this.#clock = clock;
    this.#silence = new Silence(TICKET_MS, clock);
  }

  /** From 1, as of the last look. */
  get place(): number {
    return this.#ahead.length + 1;
  }

  /** Whether every waiter ahead seems to be dead. */
  get seemsAbandoned(): boolean {
    return this.#ahead.every(({ id }) => this.#silence.seemsDead(id));
  }

  /** How long a waiter that is not first may sleep. */
  get pauseMs(): number {
    const deaths = this.#ahead.map(({ id }) => this.#silence.remainingMs(id));
    return Math.max(0, Math.min(this.#ahead.length * PAUSE_PER_PLACE_MS, this.#untilRenewalMs(), ...deaths));
  }

  /** Finds our place, keeps our ticket alive, and removes the tickets of dead waiters ahead. */
  async look(signal: AbortSignal): Promise<void> {
    const isDue = this.#untilRenewalMs() <= 0;
    // Newcomers join at the back, so the first stays first.
    if (this.#own && this.place === 1 && !isDue) return;
    try {
      const tickets = await this.#readWithOwn(isDue, signal);
      const rank = this.#own?.rank ?? Number.POSITIVE_INFINITY;
      const ahead = tickets.filter((ticket) => ticket.rank < rank);
      this.#silence.note(ahead.map((ticket) => [ticket.id, ticket]));
      this.#ahead = ahead.filter(({ id }) => this.#silence.remainingMs(id) > 0);
      for (const ticket of ahead) if (!this.#ahead.includes(ticket)) await ticket.remove(signal);
    } catch (error) {
      this.#silence.noteFailure();
      this.#own = undefined;
      throw error;
    }
  }

  async leave(signal: AbortSignal): Promise<void> {
    if (!this.isJoined) return;
    const tickets = await this.#store.list(this.#name, signal);
    for (const ticket of tickets) if (ticket.id === this.#ticket.id) await ticket.remove(signal);
  }

  async #readWithOwn(isDue: boolean, signal: AbortSignal): Promise<Ticket[]> {
    const sentAt = this.#clock.monotonicMs();
    // The ticket goes out before any further read, since its arrival decides the order.
    const isNew = this.isJoined && this.#renewedAt === Number.NEGATIVE_INFINITY;
    let tickets = isNew ? [] : await this.#read(signal);
    if (!this.isJoined || (this.#own && !isDue)) return tickets;
    if (this.#own) {
      await this.#own.renew(signal);
    } else {
      await this.#store.add(this.#name, this.#ticket, signal);
      tickets = await this.#read(signal);
    }
    this.#renewedAt = sentAt;
    return tickets;
  }

  async #read(signal: AbortSignal): Promise<Ticket[]> {
    const tickets = await this.#store.list(this.#name, signal);
    this.#own = tickets.find(({ id }) => id === this.#ticket.id);
    // A waiter that was only slow, and whose ticket was removed, comes back to its place.
    if (this.#own) this.#ticket = { ...this.#ticket, rank: this.#own.rank };
    return tickets;
  }

  #untilRenewalMs(): number {
    return this.#renewedAt + RENEW_MS - this.#clock.monotonicMs();
  }
}
