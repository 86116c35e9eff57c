// What follows the command: waiting for its rollouts, and putting back what it changed.
import { setMaxListeners } from 'node:events';
import { type Context, SpanStatusCode, type Tracer, trace } from '@opentelemetry/api';
import { type Clock, keepTrying, withDeadline } from './clock.ts';
import type { Change, Progress, Undone, Verdict, Watch, WriteGate } from './contract.ts';

export interface Surroundings {
  readonly clock: Clock;
  readonly progress: Progress;
  readonly tracer: Tracer;
  readonly context: Context;
}

export interface WaitLimits {
  readonly timeoutMs: number;
  /** Each of these ends the wait early. */
  readonly stops: readonly AbortSignal[];
}

export interface Rollout {
  readonly change: Change;
  /** Absent if the wait ended before this rollout did. */
  readonly verdict?: Verdict;
}

export interface Undo {
  readonly change: Change;
  readonly outcome: Undone['outcome'];
  /** Present if the object is not known to be running as it did before the command. */
  readonly problem?: string;
}

export function subjectOf({ kind, name }: Change): string {
  return `${kind} ${name}`;
}

export function describeVerdict({ state, detail }: Verdict): string {
  return detail ? `${state}: ${detail}` : state;
}

/** With `failFast` the first failure ends the wait, since all will be undone anyway. */
export function awaitRollouts(
  changes: readonly Change[],
  { timeoutMs, stops, failFast }: WaitLimits & { readonly failFast: boolean },
  around: Surroundings,
): Promise<Rollout[]> {
  const failed = new AbortController();
  const earlyEnds = [...stops, failed.signal];
  return withDeadline(around.clock, timeoutMs, earlyEnds, async (signal) => {
    setMaxListeners(0, signal);
    const awaitOne = async (change: Change): Promise<Rollout> => {
      const verdict = await follow(change, change.watch, signal, earlyEnds, around);
      if (failFast && verdict && verdict.state !== 'healthy' && verdict.state !== 'timed out') failed.abort();
      return { change, verdict };
    };
    const rollouts = await Promise.all(changes.map(awaitOne));
    if (rollouts.length < 2 || rollouts.some(({ verdict }) => verdict?.state !== 'healthy')) return rollouts;
    // An object that was healthy early may have crashed or been replaced while the others were waited for.
    return Promise.all(
      rollouts.map(async (rollout) => {
        const holds = (await rollout.change.isStillHealthy?.(signal).catch(() => false)) ?? true;
        return holds ? rollout : awaitOne(rollout.change);
      }),
    );
  });
}

export function undoChanges(
  changes: readonly Change[],
  gate: WriteGate,
  limits: WaitLimits,
  around: Surroundings,
): Promise<Undo[]> {
  return withDeadline(around.clock, limits.timeoutMs, limits.stops, async (signal) => {
    setMaxListeners(0, signal);
    const undoAll = (action: Change['action']): Promise<Undo[]> =>
      Promise.all(
        changes
          .filter((change) => change.action === action)
          .map((change) => undo(change, gate, signal, limits, around)),
      );
    // Removals go first, because a new service may have taken a port that an old spec needs back.
    return [...(await undoAll('created')), ...(await undoAll('changed')), ...(await undoAll('removed'))];
  });
}

async function undo(
  change: Change,
  gate: WriteGate,
  signal: AbortSignal,
  { stops }: WaitLimits,
  around: Surroundings,
): Promise<Undo> {
  if (change.action === 'removed') return { change, outcome: 'left', problem: 'the command removed it' };
  const { clock, progress, context } = around;
  const subject = subjectOf(change);
  let obstacle = 'the undo was cut short';
  const onError = ({ message }: Error): void => {
    obstacle = message;
    progress.update(subject, message);
  };
  const undone: Undone = (await keepTrying(clock, signal, () => change.undo({ gate, context, signal }), onError).catch(
    onError,
  )) ?? {
    outcome: 'left',
    reason: obstacle,
  };
  const { outcome } = undone;
  if (!('watch' in undone)) {
    progress.finish(subject, outcome === 'left' ? `left as it is: ${undone.reason}` : outcome);
    return { change, outcome, problem: undone.outcome === 'left' ? undone.reason : undefined };
  }
  const verdict = await follow(change, undone.watch, signal, stops, around);
  if (verdict?.state === 'healthy') return { change, outcome, problem: undone.caveat };
  const rest = verdict ? `not running (${describeVerdict(verdict)})` : 'was not waited for';
  return { change, outcome, problem: `its earlier spec is stored, but ${rest}` };
}

/** One rollout, in a span of its own. Undefined if one of `earlyEnds` cut it short. */
async function follow(
  change: Change,
  watch: Watch,
  signal: AbortSignal,
  earlyEnds: readonly AbortSignal[],
  { clock, progress, tracer, context }: Surroundings,
): Promise<Verdict | undefined> {
  const subject = subjectOf(change);
  const attributes = { 'specgate.object.kind': change.kind, 'specgate.object.name': change.name };
  const span = tracer.startSpan('specgate.rollout', { attributes }, context);
  let status = '';
  const report = (latest: string): void => {
    if (latest !== status && !signal.aborted) progress.update(subject, latest);
    status = latest;
  };
  const onError = ({ message }: Error): void => report(`cannot be read: ${message}`);
  let verdict = await keepTrying(clock, signal, () => watch(report, signal), onError).catch(
    ({ message }: Error): Verdict => ({ state: 'failed', detail: message }),
  );
  if (!verdict && !earlyEnds.some(({ aborted }) => aborted)) verdict = { state: 'timed out', detail: status };
  progress.finish(subject, verdict ? describeVerdict(verdict) : 'not waited for');
  span.setAttribute('specgate.rollout.state', verdict?.state ?? 'abandoned');
  if (verdict && verdict.state !== 'healthy') span.setStatus({ code: SpanStatusCode.ERROR });
  span.end();
  return verdict;
}

/** Runs `work` in a span, which is an error if it throws or if `isFailure` says so. */
export async function inSpan<T>(
  name: string,
  around: Surroundings,
  work: (inner: Surroundings) => Promise<T>,
  isFailure: (result: T) => boolean = () => false,
): Promise<T> {
  const span = around.tracer.startSpan(name, {}, around.context);
  let failed = true;
  try {
    const result = await work({ ...around, context: trace.setSpan(around.context, span) });
    failed = isFailure(result);
    return result;
  } finally {
    if (failed) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }
}
