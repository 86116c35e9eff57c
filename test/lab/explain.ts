// `specgate explain`, and the check that it, the log and the page tell one story.
import { expect } from 'vitest';
import { command } from './commands.ts';
import type { openPage } from './history.ts';
import type { Sidecar } from './sidecar.ts';

/** `flags` name the cluster, and perhaps a sidecar. */
export function explainer(flags: string[], env: NodeJS.ProcessEnv = {}) {
  const run = (...args: string[]) => command(['explain', ...args, ...flags], env);
  const text = async (...args: string[]) => {
    const { code, stdout, stderr } = await run(...args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return stdout;
  };
  return { run, text, json: async (...args: string[]) => JSON.parse(await text(...args, '--json')) };
}

/** A line that was wrapped goes on further in than any line begins. */
const unwrapped = (text: string) => text.replace(/\n {3,}/g, ' ');

/** Text with each time as `T`, one space between columns, and each labelled paragraph or row on one line. */
export const timeless = (text: string) =>
  unwrapped(text)
    .replace(/\d{4}-[\d-]+T[\d:]+Z/g, 'T')
    .replace(/ +/g, ' ');

export function expectOneScreen(text: string) {
  const lines = text.trimEnd().split('\n');
  expect(lines.length, text).toBeLessThanOrEqual(24);
  expect(lines.filter((line) => line.length > 100)).toEqual([]);
}

interface Views {
  sidecar: Sidecar;
  explained: string;
  page: Awaited<ReturnType<typeof openPage>>;
}

/** Each view must have one line or row with a record's author, field and time. The page must be in UTC. */
export async function expectInEachView({ sidecar, explained, page }: Views, record: any, who: string, field: string) {
  const line = await sidecar.until('the log line', () => sidecar.logs('write').find(({ seq }) => seq === record.seq));
  expect([line.actor ?? line.caller.token, line.changed]).toEqual([who, [field]]);
  // A line is written once its write has ended.
  expect(new Date(line.time).getTime()).toBeGreaterThanOrEqual(Date.parse(record.time));
  expect(new Date(line.time).getTime()).toBeLessThanOrEqual(Date.now());

  const rows = unwrapped(explained)
    .split('\n')
    .filter((row) => row.startsWith(`  ${record.time.slice(0, 19)}Z`));
  expect(
    rows.filter((row) => row.includes(who) && row.includes(field)),
    explained,
  ).toHaveLength(1);

  const row = page.locator('tbody tr', { has: page.locator(`[title="${field}"]`), hasText: who });
  await row
    .filter({ hasText: record.name })
    .filter({ hasText: record.time.slice(11, 19) })
    .first()
    .waitFor();
}
