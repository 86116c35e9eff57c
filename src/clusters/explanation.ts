// What a front tells `specgate explain`. `--json` prints these types, so a change of their meaning needs a new format.
import type { Difference } from '../spec/difference.ts';

/** Something that a name may stand for. */
export interface Explainable {
  readonly kind: 'service' | 'stack' | 'job';
  readonly name: string;
  /** A Swarm service's, whose beginning also names it. */
  readonly id?: string;
  /** Set on one that is only a suggestion: what the caller must change to reach it. */
  readonly needs?: string;
  /** The filter of /history that selects its records. */
  readonly historyFilter: Readonly<Record<string, string>>;
  explain(signal: AbortSignal): Promise<Explanation[]>;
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
  readonly rollout: {
    readonly state: string;
    readonly detail: string;
    /** The last error of a task. */
    readonly error?: string;
  };
  /** What a rollback would restore. Without a `command`, there is nothing to go back to. */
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
