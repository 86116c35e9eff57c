// The page, in a real browser. With PAGE_SHOTS=FOLDER it also saves what it sees there.
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { label, newService, readDraft } from '../../lab/docker-writes.ts';
import { expectInEachView, explainer, timeless } from '../../lab/explain.ts';
import { BROWSER, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import {
  api,
  createService,
  edit,
  runningTasks,
  type Swarm,
  serviceSpec,
  startCollector,
  startDockerSidecar,
  startSwarm,
  startTap,
  touch,
  usage,
  waitFor,
} from '../../lab/index.ts';
import { shoot, shows } from '../../lab/page.ts';
import { suite } from '../../lab/suite.ts';
import { startPlainSidecar } from '../../lab/telemetry.ts';

suite('the page', ['swarm', BROWSER], () => {
  let browser: Awaited<ReturnType<typeof startBrowser>>;
  let swarm: Swarm;
  beforeAll(async () => {
    [browser, swarm] = await Promise.all([startBrowser(), startSwarm()]);
  });
  afterAll(() => browser?.close());

  test('follows an incident live, and says why a deploy failed', async () => {
    const [history, collector] = [await historyListener(), await startCollector()];
    const sidecar = await startDockerSidecar(swarm.host, history.args, { env: collector.env });
    const page = await openPage(browser, history.url, {
      permissions: ['clipboard-read', 'clipboard-write'],
      timezoneId: 'UTC',
    });
    await shows(page, '#empty', 'No writes since');
    await shoot(page, 'empty');

    const [first, second, scaler] = ['shop/ci job 411', 'shop/ci job 412', 'autoscaler'].map((actor) =>
      api(sidecar.host, { 'Specgate-Actor': actor, 'User-Agent': 'Docker-Client/29' }),
    );
    const create = async (name: string, FailureAction = 'pause', Monitor = 2e9) => {
      const extra = {
        Labels: { 'com.docker.stack.namespace': 'shop' },
        UpdateConfig: { Monitor, FailureAction },
        RollbackConfig: { Monitor: 5e8 },
      };
      const { ID } = await createService(first, serviceSpec(name, { replicas: 1, ...extra }));
      await runningTasks(swarm.api, ID);
      return `/services/${ID}`;
    };
    const [web, worker, backend] = [
      await create('shop_web'),
      await create('shop_worker', 'rollback', 5e9),
      await create('shop_api'),
    ];
    const release = (value: string) => (spec) => (spec.TaskTemplate.ContainerSpec.Env = [`RELEASE=${value}`]);
    const late = await readDraft(second, web, release('412'));
    await edit(first, backend, release('411'));
    await edit(first, worker, (spec) => (spec.TaskTemplate.ContainerSpec.Command = ['missing']));
    await history.rollout('shop_worker', 'rolled back');
    await edit(scaler, worker, (spec) => (spec.Mode.Replicated.Replicas = 2));
    await edit(first, web, release('411'));
    await history.rollout('shop_api', 'completed');
    const saved = await readDraft(second, backend, label('owner'));
    await touch(swarm.api, backend);
    await saved.send(second);
    await history.rollout('shop_web', 'completed');
    expect((await late.send(second)).status).toBe(500);

    await shows(page, '#headline', 'shop_web: update by shop/ci job 412');
    expect(await page.innerText('#headline')).toMatch(
      /because TaskTemplate.ContainerSpec.Env.RELEASE had changed.*change by shop\/ci job 411 at \w+ \d+, \d\d:\d\d:\d\d/,
    );
    expect(await page.locator('.lane b').allTextContents()).toEqual(['shop_api', 'shop_web', 'shop_worker']);
    const lane = (name: string) => page.getByRole('group', { name });
    expect(await lane('shop_web').locator('.rival').count()).toBe(1);
    expect(await lane('shop_worker').locator('.rollout.problem').count()).toBe(1);
    await shoot(page, 'incident');

    const explain = explainer(['--docker-upstream', swarm.host, '--admin-listen', history.url]);
    const [ofStack, shop_web, shop_worker] = await Promise.all(
      ['shop', 'shop_web', 'shop_worker'].map((name) => explain.text(name)),
    );
    const [env, program] = ['TaskTemplate.ContainerSpec.Env.RELEASE', 'TaskTemplate.ContainerSpec.Command'];
    for (const [filter, actor, field] of [
      [{ name: 'shop_web', verb: 'update' }, 'shop/ci job 411', env],
      [{ name: 'shop_web', outcome: 'conflict' }, 'shop/ci job 412', env],
      [{ name: 'shop_worker', verb: 'update' }, 'shop/ci job 411', program],
      [{ name: 'shop_worker', verb: 'scale' }, 'autoscaler', 'Mode.Replicated.Replicas'],
    ] as const) {
      const [record] = await history.records({ ...filter, actor });
      await expectInEachView(
        { sidecar, explained: { shop_web, shop_worker }[filter.name], page },
        record,
        actor,
        field,
      );
    }
    expect(timeless(ofStack).match(/^stack.*|(?<=PROBLEM ).*/gm)).toEqual([
      'stack shop: problems in shop_web, shop_worker',
      `shop_web: the edit by shop/ci job 412 at T (${env}) was refused: ${env} had been changed by shop/ci job 411 at T`,
      expect.stringContaining(
        `shop_worker: the edit by shop/ci job 411 at T (${program}) did not roll out, and was rolled back by Swarm at T: `,
      ),
    ]);

    await page.getByRole('button', { name: 'Copy' }).click();
    await shows(page, '#details button', 'Copied');
    const [{ traceId }] = await history.records({ outcome: 'conflict' });
    expect(await page.evaluate('navigator.clipboard.readText()')).toBe(traceId);
    await page.locator('#details .link').click();
    await shows(page, '#details h2', 'shop_web: update by shop/ci job 411');
    await lane('shop_worker').locator('.rollout.problem').click();
    await shows(page, '#details', 'The rollout of shop_worker was rolled back');
    await shows(page, '#details .link', 'which changed TaskTemplate.ContainerSpec.Command');
    await shoot(page, 'rollout');

    await lane('shop_api').focus();
    await page.keyboard.press('ArrowRight');
    await shows(page, '#details h2', 'shop_api: create');
    await page.keyboard.press('ArrowRight');
    await shows(page, '#details h2', 'shop_api: update');
    await page.keyboard.type('/AutoScaler replicas');
    expect(await page.locator('tbody tr').allInnerTexts()).toEqual([
      expect.stringMatching(/shop_worker\s+scale\s+autoscaler/),
    ]);
    await page.fill('#search', '');
    await page.check('#problems');
    expect(await page.locator('tbody .badge').allInnerTexts()).toEqual(['conflict', 'rolled back']);
    await page.uncheck('#problems');

    const { x, y, width } = await lane('shop_web').locator('svg').boundingBox();
    await page.mouse.move(x + width - 40, y + 5);
    await page.mouse.down();
    await page.mouse.move(x + width - 2, y + 5);
    await page.mouse.up();
    expect(await page.innerText('tbody')).toMatch(/^(?![^]*create)[^]*conflict/);
    await page.getByRole('button', { name: 'All', exact: true }).click();
    await shows(page, 'tbody', 'create');
    await page.setViewportSize({ width: 420, height: 860 });
    await waitFor('no sideways scroll', () => page.evaluate('document.documentElement.scrollWidth <= innerWidth'));
    await shoot(page, 'narrow');
    expect(page.complaints).toEqual([]);
  });

  test('draws a bar from the arrival of a write that waited for its turn to its mark', async () => {
    let release: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    const [history, tap] = [await historyListener(), await startTap(swarm.host, { beforeWrite: () => held })];
    const sidecar = await startDockerSidecar(tap.host, [...history.args, '--follow', 'off', '--policy', 'merge']);
    const path = await newService(swarm.api);
    const [holder, waiter] = [
      await readDraft(sidecar.api, path, label('a')),
      await readDraft(sidecar.api, path, label('b')),
    ];
    const replies = [holder.send(sidecar.api)];
    await waitFor('the first write', () => tap.writes().length === 1);
    replies.push(waiter.send(api(sidecar.host, { 'Specgate-Actor': 'the waiter' })));
    await waitFor('the second to wait', async () => (await history.series()).specgate_queue_depth === 1);
    const page = await openPage(browser, history.url);
    await shows(page, '#empty', 'No writes since');
    release();
    await Promise.all(replies);

    await shows(page, '#count', '2 of 2');
    await page.locator('tbody tr', { hasText: 'the waiter' }).click();
    await shows(page, '#details', 'Waited');
    // One look at both, since the axis moves each second.
    const [bars, markX] = await page.evaluate<[number[][], number]>(`[
      [...document.querySelectorAll('.lane .wait')].map(({ x, width }) => [x.baseVal.value, width.baseVal.value]),
      document.querySelector('.lane .halo.selected').parentNode.transform.baseVal[0].matrix.e,
    ]`);
    expect(bars.filter(([x, width]) => width > 1 && Math.abs(x + width - markX) < 0.1)).not.toEqual([]);
    await shoot(page, 'wait');
    expect(page.complaints).toEqual([]);
  });

  test('shows hostile names as text', async () => {
    const history = await historyListener();
    const sidecar = await startPlainSidecar({}, history.args);
    const names = [
      '<img src=x onerror=alert(1)>',
      '"><script>alert(2)</script>',
      "'] , body [x='",
      '__proto__',
      'W'.repeat(250),
    ];
    for (const Name of [...names, 'a\u202eb\u001b[2Jc']) {
      const text = names.includes(Name) ? Name : 'plain';
      const Labels = { 'com.docker.stack.namespace': Name };
      await sidecar.api.post('/services/create', { Name, Labels }, { 'Specgate-Actor': text, 'User-Agent': text });
    }
    const page = await openPage(browser, history.url);
    await shows(page, '#count', '6 of 6');
    expect(await page.locator('td.name').allTextContents()).toEqual([...names, 'a b [2Jc'].toReversed());
    for (const name of names) {
      await page.locator('td.name').getByText(name, { exact: true }).click();
      expect(await page.textContent('#details h2')).toBe(`${name}: create by ${name.slice(0, 128)}`);
      await page.locator('.lane.current').press('ArrowLeft');
    }
    expect(await page.locator('#content :is(img, script)').count()).toBe(0);
    expect(await page.evaluate('document.documentElement.scrollWidth <= innerWidth')).toBe(true);
    await shoot(page, 'hostile');
    expect(page.complaints).toEqual([]);
  });

  test('holds 10,000 records, draws a bounded part of them, and finds any one', async () => {
    const history = await historyListener();
    const sidecar = await startPlainSidecar({}, history.args);
    const agent = new Agent({ keepAlive: true });
    let sent = 0;
    const sender = async () => {
      while (sent < 10_000) {
        const headers = { 'Specgate-Actor': `team/shop job ${++sent}.`, 'User-Agent': 'Docker-Client/29.0.0 (linux)' };
        const outgoing = request({
          agent,
          socketPath: sidecar.socket,
          method: 'DELETE',
          path: `/services/shop_${sent % 200}`,
          headers,
        });
        const [reply] = await once(outgoing.end(), 'response');
        await once(reply.resume(), 'end');
      }
    };
    await Promise.all(Array.from({ length: 16 }, sender));
    agent.destroy();

    const page = await openPage(browser, history.url);
    await shows(page, '#count', '10,000 of 10,000');
    expect(await page.locator('*').count()).toBeLessThan(4000);
    await shoot(page, 'many');
    await page.getByRole('button', { name: 'Show more objects (188 hidden)' }).click();
    expect(await page.locator('.lane b').count()).toBe(24);
    await page.fill('#search', 'job 4711.');
    expect(await page.locator('td.name').allTextContents()).toEqual(['shop_111']);
    expect(page.complaints).toEqual([]);
    // Half of what the files in deploy/ allow the sidecar.
    expect(usage(sidecar.pid).peakMiB).toBeLessThan(256);
  });
});
