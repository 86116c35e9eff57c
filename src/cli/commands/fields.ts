// The changed fields of a spec, as people are shown them. Only an image or a count has its value shown.
import type { Difference } from '../../spec/difference.ts';

export function fieldLines({ changed = [], values = [] }: Difference): [path: string, text: string][] {
  return [...new Set([...values.map(({ path }) => path), ...changed])].map((path) => {
    const { from, to } = values.find((value) => value.path === path) ?? {};
    return [path, to === undefined ? path : `${path}: ${from ? `${shortDigest(from)} -> ` : ''}${shortDigest(to)}`];
  });
}

export function shortDigest(image: string): string {
  return image.replace(/(@sha256:\w{12})\w+$/, '$1');
}
