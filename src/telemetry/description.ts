// What a front says about a write. It is asked after the caller has been answered, and may leave anything out.
import { shortlist } from '../spec/paths.ts';
import type { ChangeRecord } from './record.ts';
import { shown, truncate } from './truncate.ts';

/** A larger body is not decoded just to describe it. A Swarm spec or a Nomad job is as a rule a few kilobytes. */
export const MAX_DESCRIBED_BYTES = 1024 * 1024;

export interface Description {
  readonly verb?: string;
  /** For an object whose id was not known when the write began. */
  readonly id?: string;
  readonly name?: string;
  readonly stack?: string;
  readonly namespace?: string;
  readonly changed?: readonly string[];
  /** The name of the caller's token. */
  readonly token?: string;
  /**
   * Asks the upstream for more, and the record waits a short time for that. It is not called if nothing will read the
   * record, or if too many lookups are under way.
   */
  readonly lookUp?: (deadline: AbortSignal) => Promise<Description>;
}

/** How a write ended. */
export interface Ending<Reply = unknown> {
  readonly outcome: string;
  readonly status: string;
  readonly paths: readonly string[];
  /** Where the write carried the live value in place of the caller's. */
  readonly kept?: readonly string[];
  /** The version that the write made. */
  readonly version?: string;
  readonly reply?: Reply;
}

export type Describe<Reply = unknown> = (ending: Ending<Reply>) => Description;

/** Those of the paths that a write's body changed at which the write itself did. */
export function inEffect(paths: readonly string[], { outcome, kept = [] }: Ending): string[] {
  if (outcome === 'skipped') return [];
  return paths.filter((path) => !kept.some((parent) => isWithin(path, parent)));
}

export function isWithin(path: string, parent: string): boolean {
  return path === parent || path.startsWith(`${parent}.`);
}

export function described(record: ChangeRecord, description: Description): ChangeRecord {
  const { verb = record.verb, id, name, stack, namespace, changed, token } = description;
  return {
    ...record,
    verb,
    id: id === undefined ? record.id : truncate(id),
    name: shown(name) ?? record.name,
    stack: shown(stack) ?? record.stack,
    namespace: shown(namespace) ?? record.namespace,
    changed: changed ? shortlist(changed).map(truncate) : record.changed,
    caller: token ? { ...record.caller, token: shown(token) } : record.caller,
  };
}
