// Whether the page is live when it says so, and how it reads and handles, in a real browser.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { BROWSER, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import { waitFor } from '../../lab/index.ts';
import { type Page, shoot, shows } from '../../lab/page.ts';
import { suite } from '../../lab/suite.ts';
import { startPlainSidecar } from '../../lab/telemetry.ts';

suite('using the page', [BROWSER], () => {
  let browser: Awaited<ReturnType<typeof startBrowser>>;
  beforeAll(async () => void (browser = await startBrowser()));
  afterAll(() => browser?.close());

  async function started(names: string[], options = {}) {
    const history = await historyListener();
    const start = async () => {
      const sidecar = await startPlainSidecar({}, history.args);
      const write = (name: string, actor = 'ci') =>
        sidecar.api.send('DELETE', `/services/${name}`, undefined, { 'Specgate-Actor': actor });
      return Object.assign(sidecar, { write });
    };
    const sidecar = await start();
    for (const name of names) await sidecar.write(name);
    const page = await openPage(browser, history.url, options);
    onTestFinished(() => page.close());
    await shows(page, '#count', `${names.length} of`);
    return { sidecar, page, start };
  }
  const rows = (page: Page) => page.locator('td.name').allTextContents();
  const focused = (page: Page) => page.evaluate<string>('document.activeElement.outerHTML.slice(0, 200)');

  test('a restart drops the old zoom, selection and records, even if a request fails on the way', async () => {
    const { sidecar, page, start } = await started(['old_1', 'old_2']);
    await page.locator('tbody tr', { hasText: 'old_1' }).click();
    await page.getByRole('button', { name: 'Zoom in' }).click();
    await sidecar.stop();
    await shows(page, '#live', /Cannot reach the sidecar. This is how things stood at \w+ \d+, /);
    await shoot(page, 'outdated');

    // The page learns of the new process, and then fails to fetch its records.
    let failures = 0;
    await page.route(/history\?after=0/, (route) => (failures++ === 0 ? route.abort() : route.continue()));
    const next = await start();
    await shows(page, '#empty:visible', /No writes since the sidecar started\s+The sidecar started at \w+ \d+, /);
    expect(failures).toBeGreaterThan(1);
    await next.write('new_1');
    await shows(page, '#count', '1 of 1');
    expect(await rows(page)).toEqual(['new_1']);
    expect(await page.innerText('#details')).toMatch(/^Select a release/);
    expect(await page.innerText('#ranges [aria-pressed=true]')).toBe('All');
  });

  test('a sidecar that hangs is not called live while its request is still open', async () => {
    const { sidecar, page } = await started(['web']);
    const failed: string[] = [];
    page.on('requestfailed', (request) => failed.push(request.url()));
    process.kill(sidecar.pid, 'SIGSTOP');
    await shows(page, '#live', 'The sidecar does not answer').finally(() => process.kill(sidecar.pid, 'SIGCONT'));
    expect(failed).toEqual([]);
    await shows(page, '#live', /^Live$/);
  });

  test('the search isolates a name or an author that begins others, and still finds a part of a word', async () => {
    const { sidecar, page } = await started(['pay_svc-1', 'pay_svc-10', 'pay_svc-1-db']);
    await sidecar.write('a', 'shop job 412');
    await sidecar.write('b', 'shop job 4120');
    await sidecar.write('412', 'shop job 7');
    await shows(page, '#count', '6 of 6');
    for (const [typed, found] of [
      ['pay_svc-1', ['pay_svc-1']],
      [' Job  412 ', ['a']],
      ['svc-1', ['pay_svc-1-db', 'pay_svc-10', 'pay_svc-1']],
      ['(\\', []],
    ] as const) {
      await page.fill('#search', typed);
      expect(await rows(page), typed).toEqual(found);
    }
    await page.fill('#search', '');
    expect(await page.innerText('tbody td')).toMatch(/^[A-Z]\w\w \d+, \d\d:\d\d:\d\d$/);
  });

  test('an update takes neither a click that is under way nor selected text', async () => {
    const { sidecar, page } = await started(['first', 'second']);
    const { x, y } = await page.locator('td.name', { hasText: 'first' }).boundingBox();
    await page.mouse.move(x + 20, y + 10);
    await page.mouse.down();
    await sidecar.write('third');
    await page.waitForResponse(/history\?after=3/);
    await page.mouse.up();
    await shows(page, '#details h2', 'first: remove');

    for (const [at, selector] of ['tbody tr:last-child .name', '#headline b', '#details h2'].entries()) {
      await page.evaluate(`getSelection().selectAllChildren(document.querySelector('${selector}'))`);
      const selected = await page.evaluate<string>('String(getSelection())');
      await sidecar.write('more');
      await shows(page, '#count', `${4 + at} of`);
      expect([selected !== '', await page.evaluate('String(getSelection())')]).toEqual([true, selected]);
    }
    expect(page.complaints).toEqual([]);
  });

  test('at 800 px the details leave the focused control in view, close, and give the focus back', async () => {
    const names = Array.from({ length: 52 }, (_, at) => `web_${at % 3}`);
    const { page } = await started(names, { viewport: { width: 800, height: 600 } });
    expect(await page.isVisible('#details')).toBe(false);
    const control = page.locator('tbody button').nth(12);
    await control.evaluate((element) => element.scrollIntoView({ block: 'end' }));
    await control.press('Enter');
    const [box, details] = [await control.boundingBox(), await page.locator('#details').boundingBox()];
    expect(box.y + box.height).toBeLessThan(details.y);
    await shoot(page, 'details-800');
    const opener = await focused(page);
    expect(opener).toMatch(/^<button/);

    for (const key of ['Enter', 'Escape']) {
      await page.getByRole('button', { name: 'Close' }).press(key);
      expect([await page.isVisible('#details'), await focused(page)]).toEqual([false, opener]);
      await page.keyboard.press('Enter');
      await waitFor('the details', () => page.isVisible('#details'));
    }
    await page.getByRole('button', { name: 'Show older records' }).press('Enter');
    expect(await focused(page)).toMatch(/^<section[^>]*list-title/);
    expect(page.complaints).toEqual([]);
  });
});
