// Seeded choices. The seed fixes what each client and each lane of faults chooses, but not how they interleave.
import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof seeded>;

export function seeded(seed: string | number) {
  let draws = 0;
  const next = () => createHash('md5').update(`${seed} ${draws++}`).digest().readUInt32LE() / 2 ** 32;
  const between = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (probability: number) => next() < probability,
    pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)],
    shuffle: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
    /** An independent sequence. */
    fork: (name: string | number) => seeded(`${seed} ${name}`),
  };
}
