// Swarm's objects as both Swarm fronts name them, and what the ledger keeps of each version.
import type { Json, JsonObject } from '../../../json/value.ts';
import type { Ledger, LedgerKey } from '../../../guard/ledger.ts';
import type { ObjectRef } from '../../../guard/contract.ts';

export type SwarmKind = 'service' | 'node' | 'cluster' | 'secret' | 'config' | 'volume' | 'resource';

/**
 * The objects in this many bytes of a reply, enough for a stack's services, count as read by a client. The rest of a
 * longer list is recorded as bulk, like polling.
 */
export const READ_BYTES_PER_REPLY = 256 * 1024;

/** One way in which a version of a service can read. Specs compare only within a view. Other kinds have one view. */
export interface View {
  readonly name: string;
  /** The daemon was asked to fill in its defaults. */
  readonly defaults: boolean;
}

/** One version of an object. Each front chooses how the specs in it are encoded. */
export interface LedgerEntry extends JsonObject {
  Spec: Json;
  PreviousSpec?: Json;
  /** How often a job-mode service has been run. */
  JobIteration?: Json;
  /** Present while the service's rollout is paused, and different for each rollout. */
  PausedRollout?: string;
  /** Absent until the service's latest update has started a rollout. A rollback is one too. */
  Rollout?: 'running' | 'stopped';
}

export interface Base {
  readonly view: View;
  readonly entry: () => LedgerEntry;
}

export function swarmObject(kind: SwarmKind, id: string): ObjectRef {
  return { cluster: 'swarm', kind, id };
}

export function ledgerKey(kind: SwarmKind, id: string, version: string, view: View): LedgerKey {
  return { cluster: 'swarm', kind, id, version, view: view.name };
}

/** A version in the first of these views in which the ledger has it. */
export function holdBase(
  ledger: Ledger,
  { kind, id }: { readonly kind: SwarmKind; readonly id: string },
  version: string,
  views: readonly View[],
): Base | undefined {
  for (const view of views) {
    const entry = ledger.hold(ledgerKey(kind, id, version, view));
    if (entry) return { view, entry: entry as () => LedgerEntry };
  }
  return undefined;
}
