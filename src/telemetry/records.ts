// Where records go: the log, the OTLP logs and the history. A record may first wait a moment for a front's lookup.
import type { Span } from '@opentelemetry/api';
import type { Description } from './description.ts';
import type { History } from './history.ts';
import type { ChangeRecord } from './record.ts';
import type { Telemetry } from './start.ts';
import { logFields, logLevel, logMessage } from './views.ts';

const LOOKUP_TIMEOUT_MS = 2_000;
/** Past this many, records go without their lookups, so that a busy upstream gets no more work from us. */
const MAX_LOOKUPS = 32;

export class Records {
  readonly history: History | undefined;
  readonly #telemetry: Telemetry;
  /** Each of them publishes its record as it stands. */
  readonly #waiting = new Map<Promise<void>, () => void>();
  #seq = 0;

  constructor(telemetry: Telemetry, history: History | undefined) {
    this.#telemetry = telemetry;
    this.history = history;
  }

  nextSeq(): number {
    return ++this.#seq;
  }

  /** Whether anything would read the record of an ordinary write. */
  isRead(span?: Span): boolean {
    const { log, exportRecord } = this.#telemetry;
    return Boolean(this.history || exportRecord || span?.isRecording() || log.isLevelEnabled('info'));
  }

  /** specgate's own bookkeeping is logged like any write, but would crowd the history. */
  publish(record: ChangeRecord, isBookkeeping = false): void {
    this.#telemetry.log[logLevel(record)](logFields(record), logMessage(record));
    this.#telemetry.exportRecord?.(record);
    if (!isBookkeeping) this.history?.addRecord(record);
  }

  /** Calls `done` exactly once: with what the lookup found, or with nothing if that fails or there is no time for it. */
  afterLookup(lookUp: Description['lookUp'], done: (found: Description) => void): void {
    if (!lookUp || this.#waiting.size >= MAX_LOOKUPS) return done({});
    const finish = (found: Description = {}): void => {
      clearTimeout(timer);
      if (this.#waiting.delete(lookup)) done(found);
    };
    const timer = setTimeout(finish, LOOKUP_TIMEOUT_MS).unref();
    const lookup: Promise<void> = lookUp(AbortSignal.timeout(LOOKUP_TIMEOUT_MS)).then(finish, () => finish());
    this.#waiting.set(lookup, finish);
  }

  /** Resolves when every write that has been answered has its record. */
  async settle(): Promise<void> {
    this.#telemetry.deferred.flush();
    await Promise.allSettled(this.#waiting.keys());
  }

  /** For a sudden exit: publishes what is left without waiting for any lookup. */
  flush(): void {
    this.#telemetry.deferred.flush();
    for (const finish of this.#waiting.values()) finish();
  }
}
