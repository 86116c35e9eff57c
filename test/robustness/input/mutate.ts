// Edits of text and bytes that know nothing of what they edit.
import type { Random } from '../../lab/random.ts';

const AWKWARD = [0x00, 0x01, 0x7f, 0x80, 0xff, ...Buffer.from('"\\{}[],: ')];

/** One to three bytes changed, dropped or added, a part repeated, or the end cut off. */
export function damage(bytes: Buffer, random: Random): Buffer {
  let result = bytes;
  for (let edits = random.between(1, 3); edits > 0; edits--) {
    const at = random.between(0, result.length);
    const byte = Buffer.of(random.chance(0.5) ? random.pick(AWKWARD) : random.between(0, 255));
    const [head, tail] = [result.subarray(0, at), result.subarray(at)];
    const parts = random.pick([
      [head, byte, tail.subarray(1)],
      [head, byte, tail],
      [head, tail.subarray(1)],
      [head, tail.subarray(0, random.between(1, 40)), tail],
      [head],
    ]);
    result = Buffer.concat(parts);
  }
  return result;
}

/** Replaces one match of a pattern, which must be global. */
export function replaceOne(text: string, pattern: RegExp, random: Random, change: (match: string) => string) {
  const match = random.pick([...text.matchAll(pattern)]);
  return match ? text.slice(0, match.index) + change(match[0]) + text.slice(match.index + match[0].length) : text;
}

/** Applies a few of the changes, most often one or two. */
export function some<T>(value: T, changes: ((value: T) => T)[], random: Random): T {
  const count = random.pick([0, 1, 1, 1, 2, 2, 3]);
  return random
    .shuffle(changes)
    .slice(0, count)
    .reduce((result, change) => change(result), value);
}
