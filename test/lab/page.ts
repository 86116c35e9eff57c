// Ways to look at the page. With PAGE_SHOTS=FOLDER, `shoot` saves what it sees there.
import { join } from 'node:path';
import type { openPage } from './history.ts';

export type Page = Awaited<ReturnType<typeof openPage>>;

export const shows = (page: Page, selector: string, text: string | RegExp) =>
  page.locator(selector, { hasText: text }).first().waitFor({ timeout: 60_000 });

export async function shoot(page: Page, name: string) {
  for (const colorScheme of process.env.PAGE_SHOTS ? (['dark', 'light'] as const) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(process.env.PAGE_SHOTS, `${name}-${colorScheme}.png`) });
  }
}
