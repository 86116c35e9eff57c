// How the page words a record, a rollout, a release and a present state.
import type { ChangeRecord, ReleaseRecord, RolloutRecord, StateRecord } from '../src/telemetry/record.ts';

/** From the least to the most pressing. Each has a shape as well as a colour. */
export const TONES = {
  quiet: 'plan or skipped',
  applied: 'applied',
  outside: 'changed elsewhere',
  saved: 'saved from a conflict',
  problem: 'refused or failed',
} as const;
export type Tone = keyof typeof TONES;

type Data = ChangeRecord | RolloutRecord | ReleaseRecord;

/** A reading that is old is told with its time, and never as the present. */
export type Dated<Reading> = Reading & { readonly isOld: boolean };

const ROLLOUTS: Record<RolloutRecord['state'], readonly [Tone, string]> = {
  running: ['quiet', 'is under way'],
  completed: ['applied', 'completed'],
  paused: ['problem', 'failed, and is paused'],
  failed: ['problem', 'failed'],
  'rolling back': ['problem', 'is being rolled back'],
  'rolled back': ['problem', 'was rolled back'],
  replaced: ['quiet', 'was cut short by a later change'],
  unknown: ['quiet', 'could not be followed to its end'],
};
const RELEASES: ReadonlyMap<string, readonly [Tone, string]> = new Map([
  ['running', ['quiet', 'is under way']],
  ['deployed', ['applied', 'was deployed']],
  ['undone', ['problem', 'failed, and was undone']],
  ['failed', ['problem', 'failed, and is not all back']],
  ['interrupted', ['problem', 'was interrupted']],
  ['unknown', ROLLOUTS.unknown],
]);
const UNDOS: ReadonlyMap<string, string> = new Map([
  ['restored', 'put back'],
  ['rolled back', 'rolled back by the cluster'],
  ['one-shot', 'runs once, so its spec stays'],
]);
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export function toneOf(data: Data): Tone {
  if ('state' in data) return ROLLOUTS[data.state][0];
  if ('objects' in data) return RELEASES.get(data.status)?.[0] ?? 'problem';
  if (data.outcome === 'skipped') return 'quiet';
  if (data.status !== 'applied') return 'problem';
  if (data.outcome === 'outside') return 'outside';
  return data.outcome === 'rebased' || data.outcome === 'merged' ? 'saved' : 'applied';
}

/** One or two words. */
export function resultOf(data: Data): string {
  if ('state' in data) return data.state;
  if ('objects' in data) return data.status;
  const { outcome, status } = data;
  const isPlain =
    outcome === 'forwarded' || (status !== 'applied' && toneOf({ ...data, status: 'applied' }) === 'saved');
  return isPlain ? status : outcome.replace('-', ' ');
}

export function nameOf({ name, id, kind, front }: Data): string {
  // A Swift object's id is its URL, whose beginning would fill every lane's label alike.
  if (front === 'swift') return id.replace(/^.*?\/v1\/[^/]+\//, '');
  return name ?? (id || `a new ${kind}`);
}

export function placeOf({ kind, stack, namespace }: Data): string {
  return `${kind}${stack ? ` in stack ${stack}` : ''}${namespace ? ` in ${namespace}` : ''}`;
}

export function authorOf({ actor, caller, outcome, verb }: ChangeRecord): string {
  if (outcome === 'outside') return verb === 'auto-rollback' ? 'the cluster' : 'someone outside this sidecar';
  // Anyone can claim any name, so a claim never hides what is known.
  const known = caller.token ? `token "${caller.token}"` : caller.certificate && `certificate "${caller.certificate}"`;
  if (actor && known) return `${actor} with ${known}`;
  return actor ?? caller.token ?? caller.certificate ?? caller.address ?? caller.userAgent ?? 'an unnamed caller';
}

export function titleOf(data: Data): string {
  if ('state' in data) return `The rollout of ${nameOf(data)} ${ROLLOUTS[data.state][1]}`;
  if ('objects' in data) {
    const what = data.rollbackTo === undefined ? '' : `, a rollback to ${data.rollbackTo},`;
    const ending = RELEASES.get(data.status)?.[1] ?? data.status;
    return `Revision ${data.id} of ${nameOf(data)}${what} by ${data.actor ?? 'an unnamed author'} ${ending}`;
  }
  return `${nameOf(data)}: ${data.verb} by ${authorOf(data)}`;
}

/** Why a write ended as it did. */
export function reasonOf({ outcome, status, paths, notes = {}, verb }: ChangeRecord): string {
  const fields = paths.join(', ');
  if (notes.reason) return `Refused: ${String(notes.reason)}.`;
  if (outcome === 'conflict') return `Refused, because ${fields || 'its version'} had changed since it was read.`;
  if (outcome === 'unknown-base')
    return 'Refused as out of date. This sidecar never saw the version that the caller read.';
  if (status === 'unsent') return `The sidecar did not send it (${String(notes.error)}).`;
  if (status === 'unknown') return 'No reply came, so it may or may not have been applied.';
  if (status !== 'applied') return 'The cluster answered with an error, which went to the caller.';
  if (outcome === 'rebased') return 'Applied. Its version was out of date, but nobody had changed the spec.';
  if (outcome === 'merged') return `Applied, and merged with a concurrent change${fields && ` to ${fields}`}.`;
  if (outcome === 'skipped') return 'Not sent, since it would have changed nothing.';
  if (verb === 'auto-rollback') return 'The cluster put the earlier spec back after a failed rollout.';
  return outcome === 'outside'
    ? 'This change did not pass through this sidecar, so its author is not known.'
    : 'Applied.';
}

/** Why a release failed: in all, and for each object. */
export function causesOf({ cause, objects }: ReleaseRecord): string[] {
  const failures = objects.flatMap(({ name, cause: why, problem }) => [
    ...(why ? [`${name}: ${why}`] : []),
    ...(problem ? [`${name} is not back: ${problem}`] : []),
  ]);
  return failures.length > 0 || !cause ? failures : [`Cause: ${cause}.`];
}

export function undoOf({ undo, problem }: ReleaseRecord['objects'][number]): string | undefined {
  return problem ? 'not put back' : undo && (UNDOS.get(undo) ?? undo);
}

export function liveOf(release: Dated<ReleaseRecord>): string {
  const { live, status, readAt, isOld } = release;
  const when = isOld ? `Live at ${moment(Date.parse(readAt))}` : 'Live now';
  if (live === undefined) return `${when}: no revision of ${nameOf(release)}.`;
  const isMixed = status !== 'deployed' && status !== 'undone' && live < Number(release.id);
  return `${when}: revision ${live} of ${nameOf(release)}${isMixed ? `, with parts of revision ${release.id}` : ''}.`;
}

export function stateOf({ name, state, detail, readAt, isOld }: Dated<StateRecord>): string {
  const when = isOld ? `At ${moment(Date.parse(readAt))}, ${name} was` : `Now ${name} is`;
  return `${when} ${state}: ${detail}`;
}

export function ofFields({ changed = [] }: ChangeRecord): string {
  const more = changed.length > 2 ? ' and more' : '';
  return changed.length > 0 ? `, which changed ${changed.slice(0, 2).join(', ')}${more}` : '';
}

/** A path is ASCII, so that it fits in a header. What would be invisible, or could steer the text, stays escaped. */
export function readablePath(path: string): string {
  return path.replace(/\\\\|(?:\\u[\da-f]{4})+/g, (escapes) => {
    const text = JSON.parse(`"${escapes}"`) as string;
    return /[\\\p{C}\p{Z}]/u.test(text) ? escapes : text;
  });
}

export function wordsOf(data: Data): string {
  const common = [data.name, data.stack, data.namespace, data.kind, data.front, resultOf(data)];
  return [...common, ...ownWords(data)].filter(Boolean).join('\n').normalize().toLowerCase();
}

function ownWords(data: Data): (string | undefined)[] {
  if ('state' in data) return [data.id, 'rollout'];
  if ('objects' in data) {
    const objects = data.objects.flatMap(({ name, cause, changed = [] }) => [
      name,
      cause,
      ...changed.map(readablePath),
    ]);
    return [`revision ${data.id}`, data.actor, data.commit, data.cause, data.recoveredBy, ...objects];
  }
  const { id, verb, outcome, caller, changed = [], paths, traceId } = data;
  return [id, verb, outcome, authorOf(data), ...Object.values(caller), ...changed, ...paths, traceId];
}

export function moment(ms: number): string {
  return `${day(ms)}, ${clock(ms)}`;
}

export function clock(ms: number): string {
  return TIME.format(ms);
}

export function day(ms: number): string {
  return DAY.format(ms);
}

export function span(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}
