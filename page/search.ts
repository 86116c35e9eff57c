// The search. It takes the strictest reading that finds anything, so `web-1` leaves out `web-10` and `we` finds both.
import type { Item } from './items.ts';

const OF_A_WORD = '[\\p{L}\\p{N}_-]';

export function search(items: readonly Item[], typed: string): readonly Item[] {
  const terms = typed.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  if (terms.length === 0) return items;
  const literal = terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&'));
  const whole = (text: string): string => `(?<!${OF_A_WORD})${text}(?!${OF_A_WORD})`;
  for (const reading of [[whole(literal.join(' '))], literal.map(whole), literal]) {
    const patterns = reading.map((source) => new RegExp(source, 'u'));
    const found = items.filter(({ words }) => patterns.every((pattern) => pattern.test(words)));
    if (found.length > 0) return found;
  }
  return [];
}
