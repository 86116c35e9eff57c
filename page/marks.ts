// The shape of each tone, so that colour is never the only sign.
import { html, svg } from './dom.ts';
import type { Tone } from './words.ts';

const SHAPES: Record<Tone, string> = {
  quiet: 'M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0 -7 0',
  applied: 'M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0 -11 0',
  outside: 'M-5 -5h10v10h-10z',
  saved: 'M0 -7L7 0L0 7L-7 0z',
  problem: 'M0 -7.5L7.5 6H-7.5z',
};

export function mark(tone: Tone): SVGElement {
  return svg('path', { class: `mark ${tone}`, d: SHAPES[tone] });
}

export function icon(shape: SVGElement): SVGElement {
  return svg('svg', { class: 'icon', viewBox: '-8 -8 16 16', 'aria-hidden': true }, shape);
}

export function badge(tone: Tone, text: string): HTMLElement {
  return html('span', { class: `badge ${tone}` }, icon(mark(tone)), text);
}
