// What a cluster offers to the deploy lock. Any call here may reject, and is then made again.

/** Marks the calls of a lock, so that the sidecar of an enclosing `run` lets them remove what they stored. */
export const OWN_CALL_HEADER = 'specgate-lock';

export interface Holder {
  /** Random. By it a `run` recognises a lock whose grant was lost on the way back. See `deployOf`. */
  readonly id: string;
  /** A CI job, or user@host. */
  readonly actor: string;
  /** An ISO time by the holder's clock. It is shown to people, and never compared. */
  readonly since: string;
}

/** A deploy holds its first lock under its own id, and each further lock under that id with `~` and a number. */
export function deployOf({ id }: Holder): string {
  return id.replace(/~\d+$/, '');
}

/** Something in the cluster that its owner renews for as long as it lives. */
export interface Renewed {
  /** Opaque. It changes at every renewal, except on a lock that the cluster expires by itself. */
  readonly version: string;
  /** The time since the last renewal, by the cluster's clocks. They may disagree, so nothing is taken on its word. */
  readonly idleMs?: number;
}

export interface LockState extends Renewed {
  readonly name: string;
  /** Absent if the stored lock cannot be read, or was released a moment ago. */
  readonly holder?: Holder;
}

export interface ListedLock extends LockState {
  /** On a cluster that has them. */
  readonly namespace?: string;
  /** Resolves to false if this holder no longer had the lock. A successor keeps it. */
  remove(signal: AbortSignal): Promise<boolean>;
}

export type LockAttempt =
  { readonly outcome: 'held'; readonly lock: HeldLock } | { readonly outcome: 'busy'; readonly state: LockState };

/** A waiter's place in the queue. Tickets only order the waiters: it is the lock that excludes. */
export interface Ticket extends Renewed {
  readonly id: string;
  /** The index in the cluster's log at which the waiter first arrived. */
  readonly rank: number;
  /** Does nothing if the ticket has gone. */
  renew(signal: AbortSignal): Promise<unknown>;
  remove(signal: AbortSignal): Promise<unknown>;
}

export interface NewTicket {
  /** Up to 16 letters, digits and dashes. */
  readonly id: string;
  readonly actor: string;
  /** Of an earlier ticket of this waiter, which was taken for dead. */
  readonly rank?: number;
}

export interface TicketStore {
  list(name: string, signal: AbortSignal): Promise<Ticket[]>;
  /** Does nothing if the ticket is there already. */
  add(name: string, ticket: NewTicket, signal: AbortSignal): Promise<void>;
}

/** A record is stored in batches of events, and a batch in as many parts as it takes. */
export interface PieceId {
  /** A `journal` is written while the release runs. The `release` that ends it replaces all of that. */
  readonly kind: 'journal' | 'release';
  readonly revision: number;
  readonly batch: number;
  readonly part: number;
  readonly parts: number;
}

export interface Piece extends PieceId {
  /** Equal for the pieces of one name. */
  readonly group: string;
  readonly place: string;
  /** Its name in the cluster. */
  readonly label: string;
  read(signal: AbortSignal): Promise<{ readonly name: string; readonly data: Buffer }>;
  remove(signal: AbortSignal): Promise<unknown>;
}

export interface PieceStore {
  readonly maxBytes: number;
  list(name: string, signal: AbortSignal): Promise<Piece[]>;
  /** Of every name, in the whole cluster, as far as the caller may see them. */
  listAll(kinds: readonly PieceId['kind'][], signal: AbortSignal): Promise<Piece[]>;
  /** Undefined if there is such a piece already. */
  add(name: string, id: PieceId, data: Buffer, signal: AbortSignal): Promise<Piece | undefined>;
}

export function pieceName({ revision, batch, part, parts }: PieceId): string {
  return [revision, batch, part, parts].join('-');
}

export function parsePieceName(kind: string, text: string): PieceId | undefined {
  const [revision, batch = 0, part = 0, parts = 0] = /^\d{1,9}(-\d{1,6}){3}$/.test(text)
    ? text.split('-').map(Number)
    : [];
  return revision && (kind === 'journal' || kind === 'release') ? { kind, revision, batch, part, parts } : undefined;
}

/** The locks and records of one place: a Swarm, or a namespace of a Nomad region. */
export interface LockStore {
  /** Equal for two stores of the same place. */
  readonly place: string;
  /** Absent on a cluster that has none. `isChosen` says that the user named it. */
  readonly namespace?: { readonly name: string; readonly isChosen: boolean };
  readonly tickets: TicketStore;
  readonly records: PieceStore;
  /** One try. A lock that this holder already has is renewed, and counts as held. */
  acquire(name: string, holder: Holder, signal: AbortSignal): Promise<LockAttempt>;
  /** For a cluster that expires no lock by itself: takes one that is still at the version in `state`. */
  takeOver?(state: LockState, holder: Holder, signal: AbortSignal): Promise<LockAttempt>;
  holder(name: string, signal: AbortSignal): Promise<Holder | undefined>;
  /** The locks of the whole cluster, as far as the caller may see them. */
  list(signal: AbortSignal): Promise<ListedLock[]>;
  /** Whether a deploy may wait here while it holds a lock in `held`. Never true both ways, so waits form no circle. */
  comesAfter?(held: LockStore): boolean;
  /** If `error` says that the caller has no right here, and the user did not choose this place: one where it has. */
  fallback?(error: unknown, name: string, signal: AbortSignal): Promise<LockStore | undefined>;
}

export interface HeldLock {
  /** `lost` means that another has had the lock, or has removed it. If there is no answer, it rejects. */
  renew(signal: AbortSignal): Promise<'renewed' | 'lost'>;
  /** Leaves nothing behind, and never removes another holder's lock. */
  release(signal: AbortSignal): Promise<unknown>;
  /** `release` resolves to false if the lock had been removed, so no renewal need come before it. */
  readonly releaseShowsLoss?: boolean;
}

/** For `Renewed.idleMs`, from the Date header of the reply that showed the renewal's time. */
export function idleSince(renewedAtMs: number, date: string | undefined): number | undefined {
  const idleMs = Date.parse(date ?? '') - renewedAtMs;
  return Number.isNaN(idleMs) ? undefined : idleMs;
}
