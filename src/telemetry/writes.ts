// Follows each write, and makes its record, its span tree and its metrics.
import { type Context, type Counter, type Histogram, type Span, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Policy } from '../guard/decide.ts';
import { type ObjectRef, objectKey, NotSent, type Result, type WriteObserver } from '../guard/contract.ts';
import { type Author, authorName, authorOf } from './caller.ts';
import { type Description, described, type Ending } from './description.ts';
import type { History } from './history.ts';
import { crashFields, traceFields } from './log.ts';
import type { ChangeRecord } from './record.ts';
import { Records } from './records.ts';
import { asRival, blame, nameRivals, type PastChange, Rivals, versionBefore } from './rivals.ts';
import type { Telemetry } from './start.ts';
import { truncate } from './truncate.ts';
import { attributesOf } from './views.ts';

const MAX_KEPT_PATHS = 1_000;
const SECONDS = {
  unit: 's',
  advice: {
    explicitBucketBoundaries: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60],
  },
};
const COLLISIONS = ['conflict', 'merged', 'unknown-base'];
/** With any other status, the write may have been applied. */
const NOT_APPLIED = ['stale', 'invalid', 'unsent'];

export interface WriteFacts {
  readonly front: string;
  readonly object: ObjectRef;
  /** Absent on a write that takes no turn, such as a create. */
  readonly policy?: Policy;
  /** The client's precondition, if it gave one. */
  readonly version?: string;
  /** `update`, unless this or the write's description says otherwise. */
  readonly verb?: string;
}

/** `isBookkeeping` marks what specgate writes for itself, such as a lock's renewal. */
export type Account = Description & { readonly isBookkeeping?: boolean };

export interface RecorderOptions {
  /** The claim of a request that makes none. */
  readonly actor?: string;
  readonly history?: History;
}

/** Shared by all fronts, since a write's rival may have come through another. */
export class WriteRecorder {
  readonly telemetry: Telemetry;
  readonly actor: string | undefined;
  readonly records: Records;
  readonly rivals = new Rivals();
  /** The writes that have been sent, and are not among the rivals yet. A Set's old tables would keep them alive. */
  readonly underWay: WriteRecord[] = [];
  readonly count: Counter;
  readonly waitTime: Histogram;
  readonly upstreamTime: Histogram;
  /** Writes that the upstream would have refused, and that were applied. */
  readonly saved = { rebased: 0, merged: 0 };
  /** The first paths at which an applied write carried the live value in place of its caller's. */
  readonly kept = new Set<string>();

  constructor(telemetry: Telemetry, { actor, history }: RecorderOptions = {}) {
    this.telemetry = telemetry;
    this.actor = actor;
    this.records = new Records(telemetry, history);
    const { meter } = telemetry;
    this.count = meter.createCounter('specgate.writes', { description: 'Guarded writes, by front, kind and outcome' });
    this.waitTime = meter.createHistogram('specgate.write.wait.duration', {
      description: 'Time spent waiting for a turn',
      ...SECONDS,
    });
    this.upstreamTime = meter.createHistogram('specgate.write.upstream.duration', {
      description: 'Time from the start of a turn to the last reply, side reads and attempts included',
      ...SECONDS,
    });
  }

  /** The record must then be given to the guard, which ends it. */
  begin(facts: WriteFacts, parent: Context): WriteRecord {
    const object = { ...facts.object, id: truncate(facts.object.id) };
    return new WriteRecord(this, { ...facts, object, version: facts.version && truncate(facts.version) }, parent);
  }

  /** Resolves when the writes that may be changing this object now are among the rivals. */
  async settled(object: ObjectRef): Promise<void> {
    await Promise.all(this.underWay.flatMap((write) => write.settledIfOf(object) ?? []));
  }
}

export class WriteRecord implements WriteObserver {
  /** The parent for the spans of this write's sends and side reads. */
  readonly context: Context;
  readonly #recorder: WriteRecorder;
  readonly #facts: WriteFacts;
  readonly #author: Author;
  readonly #seq: number;
  readonly #span: Span;
  #wait: Span | undefined;
  readonly #arrivedAt = performance.now();
  readonly #arrivedAtMs = Date.now();
  #startedAt: number | undefined;
  #attempts = 0;
  #sentWith: string | undefined;
  #currentVersion: string | undefined;
  #notes: Record<string, string | string[] | number> | undefined;
  #describe: ((ending: Ending) => Account) | undefined;
  /** The changes that this write's client had not seen, if it collided with any. */
  #unseen: readonly PastChange[] = [];
  readonly #onSettled: (() => void)[] = [];

  constructor(recorder: WriteRecorder, facts: WriteFacts, parent: Context) {
    this.#recorder = recorder;
    this.#facts = facts;
    this.#author = authorOf(parent, recorder.actor);
    this.#seq = recorder.records.nextSeq();
    const { tracer } = recorder.telemetry;
    this.#span = tracer.startSpan('specgate.write', {}, parent);
    this.context = trace.setSpan(parent, this.#span);
    this.#wait = facts.policy && tracer.startSpan('specgate.wait', {}, this.context);
  }

  /** How many sends came before the one that is under way. */
  get resendCount(): number {
    return Math.max(0, this.#attempts - 1);
  }

  /** Adds a front's own finding to the log line, and to the span as `specgate.NAME`. Never a spec value. */
  note(name: string, value: string | string[] | number): void {
    (this.#notes ??= {})[name] = value;
  }

  /** `describe` is called once the caller has been answered, with the front's own reply. */
  describeWith<Reply>(describe: (ending: Ending<Reply>) => Account): void {
    this.#describe = describe as (ending: Ending) => Account;
  }

  queued(holder: WriteObserver): void {
    // A write that outlasts a refusal queues again.
    if (this.#startedAt !== undefined)
      this.#wait = this.#recorder.telemetry.tracer.startSpan('specgate.wait', {}, this.context);
    this.#link(this.#wait, holder, 'holder');
  }

  started(): void {
    this.#startedAt ??= performance.now();
    if (this.#wait?.isRecording()) this.#wait.end();
  }

  sending(version: string | undefined): void {
    if (this.#attempts++ === 0) this.#recorder.underWay.push(this);
    this.#sentWith = version;
  }

  compared(currentVersion: string): void {
    this.#currentVersion = truncate(currentVersion);
  }

  comparisonFailed(error: unknown): void {
    const { front, object } = this.#facts;
    const fields = { front, kind: object.kind, id: object.id, ...crashFields(error), ...traceFields(this.#span) };
    this.#recorder.telemetry.log.error(fields, 'cannot compare');
  }

  joined(leader: WriteObserver): void {
    this.started();
    this.#link(this.#span, leader, 'shared-write');
  }

  finished(result: Result<unknown>): void {
    const { outcome, status, reason, kept = [] } = result;
    if (reason) this.note('reason', reason);
    if (kept.length > 0) this.note('kept', kept.map(truncate));
    if (status === 'applied' && this.#recorder.kept.size < MAX_KEPT_PATHS)
      for (const path of kept) this.#recorder.kept.add(path);
    if (status === 'applied' && (outcome === 'rebased' || outcome === 'merged')) this.#recorder.saved[outcome]++;
    this.end(result);
  }

  failed(error: unknown): void {
    const refused = error instanceof NotSent;
    this.note('error', refused ? error.reason : 'no-reply');
    this.#span.setStatus({ code: SpanStatusCode.ERROR });
    this.end({ outcome: refused ? 'refused' : 'failed', status: refused ? 'unsent' : 'unknown', paths: [] });
  }

  nameRivals(paths: readonly string[]): string | undefined {
    // A rival that was answered a moment ago has not been described yet.
    if (this.#unseen.some(({ verb }) => verb === undefined)) this.#recorder.telemetry.deferred.flush();
    return nameRivals(this.#rivals(paths), Date.now());
  }

  /** Undefined if this write cannot be of that object. An unguarded one may name its object in any way. */
  settledIfOf(object: ObjectRef): Promise<void> | undefined {
    const { policy, object: own } = this.#facts;
    const mayBe = policy ? objectKey(own) === objectKey(object) : own.kind === object.kind;
    return mayBe ? new Promise((resolve) => this.#onSettled.push(resolve)) : undefined;
  }

  end(ending: Ending): void {
    this.started();
    const endedAt = performance.now();
    const { rivals, telemetry } = this.#recorder;
    const { object, version } = this.#facts;
    if (COLLISIONS.includes(ending.outcome)) this.#unseen = rivals.since(keyOf(object), version);
    const change = this.#asChange(ending, versionBefore(this.#sentWith, ending.version));
    if (change) rivals.record(keyOf(object), change);
    telemetry.deferred.add(() => this.#record(ending, endedAt, change));
  }

  #link(from: Span | undefined, to: WriteObserver, relation: string): void {
    if (to instanceof WriteRecord)
      from?.addLink({ context: to.#span.spanContext(), attributes: { 'specgate.link': relation } });
  }

  #rivals(paths: readonly string[]): PastChange[] {
    return blame(this.#unseen, { front: this.#facts.front, paths, currentVersion: this.#currentVersion });
  }

  #asChange({ status, version: newVersion }: Ending, after: bigint | undefined): PastChange | undefined {
    if (after === undefined || this.#attempts === 0 || NOT_APPLIED.includes(status)) return undefined;
    const { front } = this.#facts;
    const span = this.#span.isRecording() ? this.#span.spanContext() : undefined;
    return { seq: this.#seq, atMs: Date.now(), front, after, newVersion, isApplied: status === 'applied', span };
  }

  #record(ending: Ending, endedAt: number, versioned: PastChange | undefined): void {
    const { records, rivals, underWay } = this.#recorder;
    const description = this.#description(ending);
    const draft = described(this.#draft(ending, endedAt), description);
    records.history?.noteDescribed(draft);
    // A create or a removal has no version, and only now is its object's id known.
    const change = versioned ?? (this.#facts.policy ? undefined : this.#asChange(ending, -1n));
    const remember = (record: ChangeRecord): void => {
      if (!change) return;
      Object.assign(change, { verb: record.verb, by: authorName(record), changed: record.changed });
      rivals.record(keyOf({ ...this.#facts.object, id: record.id }), change);
    };
    remember(draft);
    if (underWay.includes(this)) underWay.splice(underWay.indexOf(this), 1);
    for (const resolve of this.#onSettled) resolve();
    if (this.#facts.policy) this.#measure(draft);

    records.afterLookup(records.isRead(this.#span) ? description.lookUp : undefined, (found) => {
      const blamed = this.#rivals(ending.paths);
      const record = { ...described(draft, found), rivals: blamed.length > 0 ? blamed.map(asRival) : undefined };
      if (description.lookUp) remember(record);
      this.#endSpan(record, endedAt);
      records.publish(record, description.isBookkeeping);
    });
  }

  /** A fault in a front's description must not cost the record. */
  #description(ending: Ending): Account {
    try {
      return this.#describe?.(ending) ?? {};
    } catch (error) {
      this.#recorder.telemetry.log.debug({ front: this.#facts.front, ...crashFields(error) }, 'cannot describe');
      return {};
    }
  }

  #draft({ outcome, status, paths, version: newVersion }: Ending, endedAt: number): ChangeRecord {
    const { front, object, policy, version, verb = 'update' } = this.#facts;
    const startedAt = policy ? (this.#startedAt ?? this.#arrivedAt) : this.#arrivedAt;
    const { trace_id: traceId, span_id: spanId } = traceFields(this.#span);
    return {
      seq: this.#seq,
      time: new Date(this.#arrivedAtMs).toISOString(),
      verb,
      // The fields that a description fills in are named here, so that they come early in a log line.
      name: undefined,
      front,
      kind: object.kind,
      id: object.id,
      caller: this.#author.caller,
      actor: this.#author.actor,
      policy,
      outcome,
      status,
      changed: undefined,
      paths: paths.map(truncate),
      attempts: this.#attempts,
      version,
      currentVersion: this.#currentVersion,
      newVersion: newVersion && truncate(newVersion),
      waitMs: Math.round((startedAt - this.#arrivedAt) * 10) / 10,
      upstreamMs: Math.round((endedAt - startedAt) * 10) / 10,
      notes: this.#notes,
      traceId,
      spanId,
      // Node 20 would make a new hidden class for each copy of a record that gained one of these.
      stack: undefined,
      namespace: undefined,
      rivals: undefined,
    };
  }

  #measure({ front, kind, outcome, attempts, waitMs, upstreamMs }: ChangeRecord): void {
    const { count, waitTime, upstreamTime } = this.#recorder;
    count.add(1, { front, kind, outcome });
    waitTime.record(waitMs / 1000, { front, kind });
    if (attempts > 0) upstreamTime.record(upstreamMs / 1000, { front, kind });
  }

  #endSpan(record: ChangeRecord, endedAt: number): void {
    if (!this.#span.isRecording()) return;
    for (const { span: context } of this.#unseen) {
      if (context) this.#span.addLink({ context, attributes: { 'specgate.link': 'rival' } });
    }
    this.#span.setAttributes(attributesOf(record)).end(endedAt);
  }
}

/** How the rivals know an object. */
export function keyOf(object: ObjectRef): string {
  return truncate(objectKey(object));
}
