// Follows rollouts side by side until each has a verdict. A healthy one is followed for as long as another is awaited.
import { SpanStatusCode } from '@opentelemetry/api';
import { anyOf, sleep } from '../abort.ts';
import { type Finding, PermanentError } from './contract.ts';
import type { Deps } from './deps.ts';
import { RETRY_MS } from './retry.ts';
import { type Awaited, describeVerdict, isFinal, isTroubled, subjectOf, type Verdict, Verdicts } from './verdicts.ts';

/** Time limits are checked this often when no finding comes. */
const TICK_MS = 250;

export interface WaitOptions<T> {
  /** The user's limit on the whole wait. Without one, time counts from the last progress. */
  readonly capMs: number | undefined;
  /** Each of these ends the wait early. */
  readonly stops: readonly AbortSignal[];
  /** The first failure ends the wait, since all will be undone anyway. */
  readonly failFast?: boolean;
  /** The wait lasts until this fires, however soon all is healthy. */
  readonly until?: AbortSignal;
  /** The wait lasts until the old tasks have stopped too, so that a check after it meets only new ones. */
  readonly drains?: boolean;
  readonly onFailure?: (object: T, verdict: Verdict) => void;
}

export interface Rollout<T> {
  readonly object: T;
  /** Absent if the wait ended before this rollout did. */
  readonly verdict?: Verdict;
  /** The last one. */
  readonly finding?: Finding;
}

export async function awaitRollouts<T extends Awaited>(
  objects: readonly T[],
  { capMs, stops, failFast, until, drains, onFailure }: WaitOptions<T>,
  deps: Deps,
): Promise<Rollout<T>[]> {
  const { clock } = deps;
  const verdicts = new Verdicts(objects, capMs, clock.monotonicMs());
  const ended = anyOf(stops);
  let news = new AbortController();
  const followers = objects.map((object) => new Follower(object, verdicts, deps, ended.signal, () => news.abort()));
  let wasDraining = false;

  while (!ended.signal.aborted) {
    news = anyOf([ended.signal, until]);
    let hasFailed = false;
    for (const follower of followers) {
      const failure = follower.judge();
      if (failure) onFailure?.(follower.object, failure);
      hasFailed ||= failure !== undefined && !follower.object.isBystander;
    }
    if (hasFailed && failFast) break;
    if (until?.aborted) break;
    if (!until && followers.every(({ verdict }) => verdict)) {
      const unconfirmed = new Set(verdicts.unconfirmed());
      const stale = followers.filter(({ object, verdict }) => verdict?.state === 'healthy' && unconfirmed.has(object));
      const isDraining = drains === true && verdicts.isDraining(clock.monotonicMs());
      if (stale.length === 0 && !isDraining) break;
      if (isDraining && !wasDraining) deps.progress.say('waiting for the old tasks to stop');
      wasDraining ||= isDraining;
      for (const follower of stale) follower.hurry();
    }
    await sleep(clock, TICK_MS, news.signal);
    news.abort();
  }
  ended.abort();
  return followers.map((follower) => follower.end());
}

/** Looks at one object again and again, and shows its state. */
class Follower<T extends Awaited> {
  readonly object: T;
  verdict: Verdict | undefined;
  readonly #verdicts: Verdicts;
  readonly #deps: Deps;
  readonly #done: AbortController;
  readonly #startedAt: number;
  #judgedAt: number | undefined;
  #hurry = new AbortController();
  #status = '';

  constructor(object: T, verdicts: Verdicts, deps: Deps, ended: AbortSignal, onFinding: () => void) {
    this.object = object;
    this.#verdicts = verdicts;
    this.#deps = deps;
    this.#done = anyOf([ended]);
    this.#startedAt = deps.clock.wallMs();
    void this.#follow(onFinding);
  }

  /** Returns a failure once, when it is new. A failure is for good. */
  judge(): Verdict | undefined {
    const { clock, progress } = this.#deps;
    const earlier = this.verdict;
    if (earlier && earlier.state !== 'healthy') return undefined;
    const subject = subjectOf(this.object);
    const verdict = (this.verdict = this.#verdicts.of(this.object, clock.monotonicMs()));
    if (!verdict) {
      const finding = this.#verdicts.latest(this.object);
      const isExcused = finding && isTroubled(finding) && this.#verdicts.isExcused(this.object, clock.monotonicMs());
      const status = `${finding?.detail ?? ''}${isExcused ? '; it is given time while the rest starts' : ''}`;
      if (status !== this.#status) progress.update(subject, status);
      this.#status = status;
      return undefined;
    }
    if (verdict.state === earlier?.state) return undefined;
    this.#status = '';
    this.#judgedAt = clock.wallMs();
    progress.finish(subject, describeVerdict(verdict));
    if (verdict.state === 'healthy') return undefined;
    this.#done.abort();
    return verdict;
  }

  hurry(): void {
    this.#hurry.abort();
  }

  end(): Rollout<T> {
    const { object, verdict } = this;
    const { progress, tracer, context, clock } = this.#deps;
    if (!verdict) progress.finish(subjectOf(object), 'no longer watched');
    const attributes = {
      'specgate.object.kind': object.kind,
      'specgate.object.name': object.name,
      'specgate.rollout.state': verdict?.state ?? 'abandoned',
    };
    const span = tracer.startSpan('specgate.rollout', { attributes, startTime: new Date(this.#startedAt) }, context);
    if (verdict && verdict.state !== 'healthy') span.setStatus({ code: SpanStatusCode.ERROR });
    span.end(new Date((verdict && this.#judgedAt) ?? clock.wallMs()));
    return { object, verdict, finding: this.#verdicts.latest(object) };
  }

  async #follow(onFinding: () => void): Promise<void> {
    const { object } = this;
    const { clock } = this.#deps;
    const { signal } = this.#done;
    while (!signal.aborted) {
      this.#hurry = anyOf([signal]);
      const askedAt = clock.monotonicMs();
      let isUnread = false;
      const finding = await object.watch
        .look(this.#verdicts.isExcused(object, askedAt), signal)
        .catch((error: Error) => {
          isUnread = true;
          return unreadable(error);
        });
      if (signal.aborted) return;
      this.#verdicts.note(object, finding, askedAt);
      onFinding();
      if (isFinal(finding)) return;
      if (isUnread) await sleep(clock, RETRY_MS, signal);
      else await object.watch.pause(this.#hurry.signal, signal).catch(() => undefined);
      this.#hurry.abort();
    }
  }
}

function unreadable(error: Error): Finding {
  if (error instanceof PermanentError) return { state: 'failed', detail: error.message };
  return {
    state: 'starting',
    detail: `cannot be read: ${error.message}`,
    progress: 0,
    allowanceMs: 0,
    isTroubled: false,
  };
}
