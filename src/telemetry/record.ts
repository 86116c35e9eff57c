// The record of one write. The log line, the span, the OTLP log record, /history and the page are all views of it.
// It has names and field paths, and never a spec value or a credential. The page imports these types too.

/** What the sidecar knows of a caller, as opposed to what the caller claims. */
export interface Caller {
  /** The subject of a client certificate that the listener verified. */
  readonly certificate?: string;
  /** The name of a Nomad ACL token. */
  readonly token?: string;
  /** Absent on a unix socket. */
  readonly address?: string;
  readonly userAgent?: string;
}

/** An earlier change that a write collided with. */
export interface Rival {
  /** The `seq` of that change's own record. */
  readonly seq: number;
  readonly time: string;
  /** Absent if nothing names its author. */
  readonly by?: string;
}

/** The object that a record or a rollout is about. */
interface Subject {
  readonly front: string;
  readonly kind: string;
  readonly id: string;
  readonly name?: string;
  readonly stack?: string;
  readonly namespace?: string;
}

export interface ChangeRecord extends Subject {
  /** Counts the records of one process, in order of arrival. */
  readonly seq: number;
  /** When the write arrived, as an ISO time by the sidecar's clock. */
  readonly time: string;
  /** Such as `create`, `update`, `scale`, `rollback` or `promote`. docs/history.md lists them. */
  readonly verb: string;
  readonly caller: Caller;
  /** Who the caller claims to be. Nothing checks it. */
  readonly actor?: string;
  /** Absent on a write that the guard does not see. */
  readonly policy?: string;
  /** As in `Specgate-Outcome`, or `refused`, `failed` or `outside`. */
  readonly outcome: string;
  /** `applied`, `stale`, `invalid`, `failed`, `unsent` or `unknown`, and `planned` for a plan. */
  readonly status: string;
  readonly attempts: number;
  /** The version that the client read. */
  readonly version?: string;
  /** The version that the last side read found. */
  readonly currentVersion?: string;
  /** The version that the write made, where the upstream says. */
  readonly newVersion?: string;
  /** The fields that this write changed, or would have. Absent if they are not known. */
  readonly changed?: readonly string[];
  /** The fields that others had changed since the client read. */
  readonly paths: readonly string[];
  /** Newest first. */
  readonly rivals?: readonly Rival[];
  readonly waitMs: number;
  readonly upstreamMs: number;
  /** A front's own findings, such as `reason` and `error`. */
  readonly notes?: Readonly<Record<string, string | readonly string[] | number>>;
  readonly traceId?: string;
  readonly spanId?: string;
}

/** One state of a Swarm rollout or a Nomad deployment. A later one with the same `id` and `startedAt` replaces it. */
export interface RolloutRecord extends Subject {
  readonly state:
    | 'running'
    | 'completed'
    | 'paused'
    | 'failed'
    | 'rolling back'
    | 'rolled back'
    | 'replaced'
    | 'unknown';
  readonly startedAt: string;
  readonly endedAt?: string;
  /** It ended while the cluster was out of reach, and `endedAt` is only when it was last seen to run. */
  readonly isEndUnseen?: boolean;
}

/** How a service or job runs, by the judge that `run` asks. */
export interface StateRecord extends Pick<Subject, 'front' | 'kind' | 'name' | 'namespace'> {
  readonly state: 'healthy' | 'failing' | 'starting' | 'running' | 'awaiting promotion' | 'stopped' | 'removed';
  readonly detail: string;
  /** The latest errors of its tasks, of any spec, masked and oldest first. */
  readonly errors: readonly { readonly time: string; readonly text: string }[];
  readonly readAt: string;
}

/** One revision that `run --atomic` has stored in the cluster. Its `id` is the revision's number. */
export interface ReleaseRecord extends Subject {
  readonly status: string;
  readonly startedAt: string;
  readonly endedAt?: string;
  readonly actor?: string;
  readonly commit?: string;
  readonly cause?: string;
  readonly rollbackTo?: number;
  readonly recoveredBy?: string;
  /** The newest revision of this name that was deployed. */
  readonly live?: number;
  /** When `status` and `live` were last read. */
  readonly readAt: string;
  readonly objects: readonly {
    readonly kind: string;
    readonly name: string;
    readonly action: string;
    readonly changed?: readonly string[];
    readonly cause?: string;
    readonly undo?: string;
    /** Why it is not back. */
    readonly problem?: string;
  }[];
}

/** The reply to GET /present: what the clusters said when they were last asked. */
export interface PresentReply {
  readonly format: 1;
  /** A cluster has not been asked lately, or not yet about something new. Ask again in a moment. */
  readonly isPending: boolean;
  readonly releases: readonly ReleaseRecord[];
  readonly states: readonly StateRecord[];
  /** The clusters that did not answer. */
  readonly gaps: readonly { readonly front: string; readonly cluster: string; readonly cause: string }[];
}

/** The reply to GET /history. Both lists are in the order in which they were kept. */
export interface HistoryReply {
  readonly format: 1;
  /** When this process began to keep records. `seq` and `next` start again with each process. */
  readonly startedAt: string;
  readonly now: string;
  /** Pass it as `after` to get only what is kept later. */
  readonly next: number;
  /** How many entries have made room for newer ones. */
  readonly dropped: number;
  /** How many older matches `limit` left out. */
  readonly omitted: number;
  readonly records: readonly ChangeRecord[];
  readonly rollouts: readonly RolloutRecord[];
}
