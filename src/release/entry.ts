// One release as `releases --json` and `--report` show it. It holds no spec value but images and counts.
import type { Ended, Result, Status } from './record.ts';

export interface Entry {
  /** Absent if the release wrote nothing. */
  readonly revision?: number;
  readonly status: Status;
  readonly time?: string;
  readonly actor?: string;
  readonly commit?: string;
  readonly namespace?: string;
  /** The names of the objects that it changed. */
  readonly changed: readonly string[];
  readonly cause?: string;
  readonly rollbackTo?: number;
  readonly adoptedBy?: number;
  readonly recoveredBy?: string;
  readonly objects: readonly Omit<Result, 'key' | 'before' | 'setsCount'>[];
}

interface Facts extends Pick<Entry, 'revision' | 'status' | 'namespace'> {
  readonly begun?: Pick<Entry, 'time' | 'actor' | 'commit' | 'rollbackTo'>;
  readonly ending?: Pick<Ended, 'results' | 'cause' | 'adoptedBy' | 'recoveredBy'>;
}

/** A failed task's lines are shown only if `logLines` asks for some. */
export function entryOf({ revision, status, namespace, begun = {}, ending }: Facts, logLines: number): Entry {
  const { time, actor, commit, rollbackTo } = begun;
  const { results = [], cause, adoptedBy, recoveredBy } = ending ?? {};
  const objects = results
    .map(({ kind, name, action, changed, values, verdict, cause: why, undo, problem, logs }) => ({
      kind,
      name,
      action,
      changed,
      values,
      verdict,
      cause: why,
      undo,
      problem,
      logs: logLines > 0 ? logs?.slice(-logLines) : undefined,
    }))
    .sort((a, b) => a.name.localeCompare(b.name));
  const changed = objects.filter(({ action }) => action !== 'unchanged').map(({ name }) => name);
  return {
    revision,
    status,
    time,
    actor,
    commit,
    namespace,
    changed,
    cause,
    rollbackTo,
    adoptedBy,
    recoveredBy,
    objects,
  };
}
