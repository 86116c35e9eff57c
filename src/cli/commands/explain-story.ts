// What `specgate explain` has found out, and which of it counts as a problem.
import { type Explainable, type Explanation, printedName, type TimelineEntry } from '../../clusters/explanation.ts';
import type { Entry } from '../../release/entry.ts';
import type { Difference } from '../../spec/difference.ts';
import { shortDigest } from './fields.ts';
import { clock } from './releases-text.ts';
import type { Drift } from './releases-view.ts';

const MAX_PATHS = 4;
/** By a record's status. */
const CAUSES: Readonly<Record<string, string>> = {
  stale: 'its version was out of date',
  invalid: 'the cluster did not accept it',
  failed: 'the cluster answered with an error',
  unsent: 'the sidecar did not send it',
  unknown: 'no answer proved either',
};

/** All that is known of what the name stands for. */
export interface Story {
  readonly subject: Pick<Explainable, 'kind' | 'name'>;
  readonly objects: readonly Explanation[];
  readonly release: Release | undefined;
  readonly next: readonly string[];
  readonly gaps: readonly string[];
}

/** The last deploy of what is explained. */
export interface Release extends Entry {
  readonly name: string;
  readonly endedAt?: string;
  readonly live?: number;
  /** Who deployed the live revision, and when. */
  readonly deployed?: Pick<TimelineEntry, 'by' | 'time'>;
  readonly drift: readonly Drift[];
}

interface Problem {
  readonly what: string;
  readonly why: string;
  readonly isRefusal?: boolean;
}

/**
 * Oldest first: a failed rollout that no edit has followed and that the release does not tell of, each caller's last
 * write if it was refused, and what fails now.
 */
export function problemsOf(object: Explanation, release?: Pick<Release, 'objects' | 'endedAt'>): Problem[] {
  const { timeline, health, rollout } = object;
  const describe = (entry: TimelineEntry): string => {
    const fields = describeFields(entry);
    return `the ${entry.kind}${byline(entry)}${fields && ` (${fields})`}`;
  };
  const last = timeline.findLast(({ kind, refusal }) => kind !== 'status only' && !refusal);
  const toldUntil = (release?.objects.some(({ name }) => name === printedName(object)) && release.endedAt) || '';
  const past = timeline.flatMap((entry, at): Problem[] => {
    const later = timeline.slice(at + 1);
    if (entry.refusal) {
      const isRepeated = later.some(({ by, kind }) => by === entry.by && kind === entry.kind);
      const what = `${describe(entry)} ${fateOf(entry.refusal)}`;
      return isRepeated ? [] : [{ what, why: causeOf(entry.refusal), isRefusal: true }];
    }
    const applied = later.filter(({ refusal }) => !refusal);
    const isTold = (entry.time ?? '') < toldUntil || (entry === last && health === 'failing');
    if (!entry.failure || isTold || applied.some(({ kind }) => /^(edit|create|remove)$/.test(kind))) return [];
    const rollback = applied.find(({ kind }) => kind === 'rollback');
    const since = rollback ? `, and was rolled back${byline(rollback)}` : '';
    return [{ what: `${describe(entry)} did not roll out${since}`, why: entry.failure }];
  });
  if (health !== 'failing') return past;
  const isReleased = (last?.time ?? '') < toldUntil;
  return [...past, { what: `failing${last && !isReleased ? ` after ${describe(last)}` : ''}`, why: rollout.detail }];
}

type Refusal = NonNullable<TimelineEntry['refusal']>;

export function fateOf({ status }: Refusal): string {
  if (status === 'unknown') return 'may or may not have been applied';
  return status === 'failed' ? 'failed' : 'was refused';
}

function causeOf({ outcome, status, paths, rivals }: Refusal): string {
  const who = rivals.map(byline).join(' and');
  if (paths.length > 0) return `${describeFields({ changed: paths })} had been changed${who}`;
  return `${CAUSES[status] ?? status} (outcome ${outcome})${who && `, after a change${who}`}`;
}

export function describeFields({ changed = [], values = [] }: Difference): string {
  const shown = changed.slice(0, MAX_PATHS).map((path) => {
    const value = values.find((each) => each.path === path);
    return value ? `${path} ${shortDigest(value.from)} -> ${shortDigest(value.to)}` : path;
  });
  return `${shown.join(', ')}${changed.length > MAX_PATHS ? ' and more' : ''}`;
}

export function byline({ by, time }: Pick<TimelineEntry, 'by' | 'time'>): string {
  return `${by ? ` by ${by}` : ''}${time ? ` at ${clock(time)}` : ''}`;
}
