// GET /history: reads the filters in its query, and gives the reply in pieces.
import { setImmediate as nextLoop } from 'node:timers/promises';
import { count, countFromZero, duration } from '../settings/parsers.ts';
import type { History, HistoryEntry } from './history.ts';
import type { ChangeRecord, HistoryReply, RolloutRecord } from './record.ts';

const DEFAULT_LIMIT = 1000;
/** So many entries are filtered or sent at a time. The fronts are served in between. */
const BATCH = 200;
const EXACT = ['name', 'id', 'stack', 'namespace', 'kind', 'front', 'verb', 'outcome', 'status', 'actor'] as const;
const FILTERS = [...EXACT, 'since', 'after', 'limit'];

export interface HistoryQuery {
  /** A field must have one of its values. */
  readonly exact: readonly (readonly [(typeof EXACT)[number], readonly string[]])[];
  readonly sinceMs: number | undefined;
  readonly after: number;
  readonly limit: number;
}

/** Throws an Error that says what to type. */
export function parseQuery(query: URLSearchParams): HistoryQuery {
  const unknown = [...query.keys()].find((name) => !FILTERS.includes(name));
  if (unknown !== undefined) throw new Error(`unknown filter; the filters are ${FILTERS.join(', ')}`);
  const read = (name: string, parse: (text: string) => number): number | undefined => {
    const text = query.get(name)?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
    }
  };
  return {
    exact: EXACT.filter((name) => query.has(name)).map((name) => [name, query.getAll(name)]),
    sinceMs: read('since', moment),
    after: read('after', countFromZero) ?? 0,
    limit: read('limit', count) ?? DEFAULT_LIMIT,
  };
}

/** An ISO time, or an age such as `15m`. */
function moment(text: string): number {
  if (!/^\d{4}-/.test(text)) return Date.now() - duration(text);
  // In a query, the plus sign of an offset arrives as a space.
  const time = Date.parse(text.replace(/(T.*) (\d\d:?\d\d)$/, '$1+$2'));
  if (Number.isNaN(time)) throw new Error('type a time such as 2026-01-31T12:00:00Z, or an age such as 15m');
  return time;
}

/** The JSON of a HistoryReply. */
export async function* historyReply(history: History, query: HistoryQuery): AsyncGenerator<string> {
  const { startedAt, newest: next, dropped } = history;
  const matching: HistoryEntry[] = [];
  for (const [i, entry] of history.after(query.after).entries()) {
    if (i % BATCH === BATCH - 1) await nextLoop();
    if (matches(entry, query)) matching.push(entry);
  }
  const omitted = matching.splice(0, matching.length - query.limit).length;
  const now = new Date().toISOString();
  const head: Omit<HistoryReply, HistoryEntry['list']> = { format: 1, startedAt, now, next, dropped, omitted };
  yield JSON.stringify(head).slice(0, -1);
  for (const list of ['records', 'rollouts']) {
    const texts = matching.filter((entry) => entry.list === list).map(({ json }) => json);
    yield `,"${list}":[`;
    for (let i = 0; i < texts.length; i += BATCH) yield `${i > 0 ? ',' : ''}${texts.slice(i, i + BATCH).join(',')}`;
    yield ']';
  }
  yield '}\n';
}

function matches({ json }: HistoryEntry, { exact, sinceMs }: HistoryQuery): boolean {
  if (exact.length === 0 && sinceMs === undefined) return true;
  const fields = JSON.parse(json) as Partial<ChangeRecord & RolloutRecord>;
  if (sinceMs !== undefined && Date.parse(fields.time ?? fields.endedAt ?? fields.startedAt ?? '') < sinceMs)
    return false;
  return exact.every(([name, values]) => values.includes(fields[name] ?? ''));
}
