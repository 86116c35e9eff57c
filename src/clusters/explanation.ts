// What a front tells `specgate explain`. `--json` prints these types, so a change of their meaning needs a new format.
import type { Finding } from '../release/contract.ts';
import { isTroubled } from '../release/verdicts.ts';
import type { Difference } from '../spec/difference.ts';

/** Something that a name may stand for. */
export interface Explainable {
  readonly kind: 'service' | 'stack' | 'job' | 'release';
  readonly name: string;
  /** With its namespace or stack in front, as in `shop/web`. */
  readonly path?: string;
  /** A Swarm service's, whose beginning also names it. */
  readonly id?: string;
  /** Set on one that is only a suggestion: what the caller must change to reach it. */
  readonly needs?: string;
  /** The filter of /history that selects its records. */
  readonly historyFilter: Readonly<Record<string, string>>;
  explain(logLines: number, signal: AbortSignal): Promise<Explanation[]>;
}

/** What happened to one service or job. */
export interface Explanation {
  readonly kind: 'service' | 'job';
  /** As in its records. */
  readonly id: string;
  readonly name: string;
  readonly stack?: string;
  readonly namespace?: string;
  /** Oldest first. */
  readonly timeline: readonly TimelineEntry[];
  /** The verdict that a deploy's wait would give now. */
  readonly health: 'healthy' | 'failing' | 'starting' | 'running' | 'awaiting promotion' | 'stopped' | 'removed';
  /** `state` is the cluster's own word for its last rollout. `detail` is the reason for `health`, and `error` that of a failure. */
  readonly rollout: { readonly state: string; readonly detail: string; readonly error?: string };
  /** The last lines of the task that fails now, or else of the last one that failed. */
  readonly logs?: readonly string[];
  /** What a rollback would restore. It has a `command` only if that was healthy. */
  readonly rollback: Difference & { readonly detail: string; readonly command?: string };
  /** Why the index that Terraform holds would differ from a job's. */
  readonly terraform?: { readonly index: string; readonly authoredIndex: string; readonly detail: string };
  /** What could not be told, and why. */
  readonly gaps: readonly string[];
}

/** A version, or a write that made none. */
export interface TimelineEntry extends Difference {
  readonly kind: 'create' | 'edit' | 'scale' | 'restart' | 'rollback' | 'status only' | 'stop' | 'remove';
  readonly time?: string;
  /** A job's version number. */
  readonly version?: number;
  /** A job's JobModifyIndex. */
  readonly index?: string;
  readonly by?: string;
  readonly note?: string;
  /** Why its rollout failed. */
  readonly failure?: string;
  /** Only a sidecar knows of a write that was not applied, or whose fate is unknown. */
  readonly refusal?: {
    readonly outcome: string;
    readonly status: string;
    /** The fields that others had changed. */
    readonly paths: readonly string[];
    readonly rivals: readonly { readonly time: string; readonly by?: string }[];
  };
  readonly traceId?: string;
}

export function healthOf(finding: Finding): Explanation['health'] {
  return isTroubled(finding) ? 'failing' : (finding.state as Explanation['health']);
}

/** The name that `run` prints, and that a release stores. */
export function printedName({ id, name, namespace = 'default' }: Explanation): string {
  return namespace === 'default' ? name : id;
}

export const REMOVED = {
  timeline: [],
  health: 'removed',
  rollout: { state: 'removed', detail: 'the cluster no longer has it' },
  rollback: { detail: 'the cluster keeps no spec of it' },
  gaps: [],
} as const satisfies Partial<Explanation>;

export function rolloutOf(state: string, finding: Finding): Explanation['rollout'] {
  return { state, detail: finding.detail, error: isTroubled(finding) ? finding.detail : undefined };
}
