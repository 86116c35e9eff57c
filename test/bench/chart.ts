// The bar chart in docs/evidence.md: kept edits per second on one contended object.
import type { Report } from './report.ts';

const [WIDTH, LABELS, BARS, ROW] = [720, 190, 450, 26];

export function chart(groups: Report['groups']) {
  const most = Math.max(...groups.flatMap(({ bars }) => bars.map(({ rate }) => rate)));
  const marks = ['<text x="16" y="26" font-weight="bold">Kept edits per second on one object</text>'];
  let y = 30;
  for (const { name, bars } of groups) {
    marks.push(`<text x="16" y="${(y += ROW)}" font-weight="bold">${name}</text>`);
    for (const { name: label, rate } of bars) {
      const width = Math.round((rate / most) * BARS);
      y += ROW;
      marks.push(
        `<text x="${LABELS - 8}" y="${y}" text-anchor="end">${label}</text>`,
        `<rect x="${LABELS}" y="${y - 14}" width="${width}" height="18" fill="${label.startsWith('direct') ? '#9aa4ae' : '#1f6feb'}"/>`,
        `<text x="${LABELS + width + 6}" y="${y}">${Math.round(rate).toLocaleString('en')}</text>`,
      );
    }
  }
  const size = `width="${WIDTH}" height="${y + 18}"`;
  const open = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="14" fill="#1f2328">`;
  return [open, `<rect ${size} fill="#fff"/>`, ...marks, '</svg>', ''].join('\n');
}
