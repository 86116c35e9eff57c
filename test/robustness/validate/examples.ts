// The parts from which the checker's tests build small histories.
import { check } from './check.ts';

export const via = { front: 'docker', member: 0, life: 0 };
export const SWARM = { atomic: true, remembers: 'ledger', maxAttempts: 2, writeTimeoutMs: 100 };
export const NOMAD = { atomic: false, remembers: 6, maxAttempts: 2, writeTimeoutMs: 100 };

export const read = (version, spec = {}, more = {}) => ({ version, spec, start: version, end: version, via, ...more });
const V1 = read(1);
export const write = (id, field, verdict, more = {}) => ({
  id,
  field,
  verdict,
  via,
  policy: 'spec',
  base: V1,
  start: 2,
  end: 3,
  ...more,
});
export const send = (by, heard, more = {}) => ({
  object: 'web',
  member: 0,
  by,
  heard,
  answered: heard,
  carries: [by],
  start: 2,
  end: 3,
  ...more,
});

export function history({ writes, final, reads = [], ...more }: any) {
  const all = [...writes.map(({ base }) => base), ...reads];
  return {
    object: 'web',
    terms: SWARM,
    sends: [],
    failedReads: [],
    resets: [],
    locks: [],
    writes,
    reads: all,
    final,
    ...more,
  };
}
export const report = (parts) => check(history(parts));
export const kinds = (parts) => [...new Set(report(parts).violations.map(({ kind }) => kind))];
