// A sidecar's records, as /history gives them and as a browser shows them.
import { chromium } from 'playwright-core';
import { api, type Program, program, waitFor } from './index.ts';
import { adminListener } from './telemetry.ts';

export type HistoryListener = Awaited<ReturnType<typeof historyListener>>;

/** The flags for an admin listener with `--history`, and ways to read it. A filter is as in the query. */
export async function historyListener() {
  const admin = await adminListener();
  const read = (filter = {}) => api(admin.url).read(`/history?${new URLSearchParams(filter).toString()}`);
  /** Waits for at least `count` matches, and gives them in order of arrival. */
  const records = (filter: Record<string, string>, count = 1): Promise<any[]> =>
    waitFor(`${count} records with ${JSON.stringify(filter)}`, async () => {
      const found = (await read(filter)).records;
      return found.length >= count && found.toSorted((a, b) => a.seq - b.seq);
    });
  const rollout = (name: string, state: string) =>
    waitFor(`a rollout of ${name} that is ${state}`, async () =>
      (await read({ name })).rollouts.find((each) => each.state === state),
    );
  return { ...admin, args: [...admin.args, '--history'], read, records, rollout };
}

export const BROWSER: Program = 'chromium';

/** The caller closes it. */
export function startBrowser() {
  const args = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((what) => `--disable-${what}`);
  return chromium.launch({ executablePath: program(BROWSER), args });
}

/** `complaints` gathers script errors, breaches of the page's policy, dialogs, and requests to anywhere else. */
export async function openPage(browser: Awaited<ReturnType<typeof startBrowser>>, url: string, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 }, locale: 'en-US', ...options });
  const complaints: string[] = [];
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
  page.on('dialog', (dialog) => complaints.push(dialog.message()));
  page.on('request', (request) => request.url().startsWith(url) || complaints.push(request.url()));
  await page.goto(url);
  return Object.assign(page, { complaints });
}
