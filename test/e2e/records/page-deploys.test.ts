// What the page says of deploys that fail without `run`: why, by whom, and what runs now.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { label, readDraft } from '../../lab/docker-writes.ts';
import { BROWSER, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import {
  api,
  createService,
  defer,
  docker,
  edit,
  runningTasks,
  type Swarm,
  serviceSpec,
  startDockerSidecar,
  startSwarm,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { shoot, shows } from '../../lab/page.ts';
import { suite } from '../../lab/suite.ts';

const SECRET = 'correct-horse-battery';
const crash = (spec) => {
  spec.TaskTemplate.ContainerSpec.Command = ['sh', '-c', 'echo a line of its log; exit 7'];
  spec.TaskTemplate.ContainerSpec.Env = [`PASSWORD=${SECRET}`];
};
const mend = (spec) => (spec.TaskTemplate.ContainerSpec.Command = ['sleep', '86401']);

suite('failed deploys on the page', ['swarm', BROWSER], () => {
  let browser: Awaited<ReturnType<typeof startBrowser>>;
  let swarm: Swarm;
  let shared: Awaited<ReturnType<typeof standing>>;
  beforeAll(async () => {
    [browser, swarm] = await Promise.all([startBrowser(), startSwarm()]);
    shared = await standing();
  });
  afterAll(() => browser?.close());

  async function standing(args: string[] = [], host = swarm.host) {
    const history = await historyListener();
    const sidecar = await startDockerSidecar(host, [...history.args, ...args]);
    const as = (actor: string) => api(sidecar.host, { 'Specgate-Actor': actor });
    const open = async (search: string) => {
      const page = await openPage(browser, history.url);
      await page.fill('#search', search);
      return page;
    };
    return { history, sidecar, as, open };
  }

  async function running(name: string, UpdateConfig = {}, client = shared.as('ci job 1')) {
    const extra = { replicas: 1, UpdateConfig: { Monitor: 1e9, ...UpdateConfig }, RollbackConfig: { Monitor: 5e8 } };
    const { ID } = await createService(client, serviceSpec(name, extra));
    await runningTasks(swarm.api, ID);
    return `/services/${ID}`;
  }

  test('a first deploy that crashes is red, with its error, until a good one runs', async () => {
    const spec = serviceSpec('first', { replicas: 1 });
    crash(spec);
    const { ID } = await createService(shared.as('ci job 10'), spec);
    const page = await shared.open('first');
    await shows(page, '.headline.problem', /first: create by ci job 10.*Now first is failing: .*non-zero exit \(7\)/);
    await shoot(page, 'first-deploy');
    expect(await page.content()).not.toMatch(/correct-horse|a line of its log/);
    await page.fill('#search', 'failed');
    expect(await page.locator('td.name').allTextContents()).toEqual(['first']);

    await page.fill('#search', 'first');
    await edit(shared.as('ci job 11'), `/services/${ID}`, mend);
    await shows(page, '.headline.applied', 'No refused writes or failed deploys');
    expect(page.complaints).toEqual([]);
    await page.close();
  });

  test('an update that crashes stays red after a scale, and is not blamed on the scale', async () => {
    const path = await running('scaled', { FailureAction: 'continue' });
    await edit(shared.as('ci job 20'), path, crash);
    await edit(shared.as('autoscaler'), path, (spec) => (spec.Mode.Replicated.Replicas = 2));
    const page = await shared.open('scaled');
    await shows(page, '.headline.problem', /scaled: update by ci job 20.*Now scaled is failing: .*non-zero exit \(7\)/);
    await swarm.api.ok('DELETE', path);
    await page.close();
  });

  test("a search for a rolled-back deploy's author finds its error, and a good deploy ends the alarm", async () => {
    const path = await running('reverted', { FailureAction: 'rollback', Monitor: 3e9 });
    await edit(shared.as('ci job 30'), path, (spec) => {
      spec.TaskTemplate.ContainerSpec.Command = [`/no/${SECRET}`];
    });
    const page = await shared.open('job 30');
    await shows(
      page,
      '.headline.problem',
      /was rolled back.*by ci job 30.*The task's error: .*Now reverted is healthy/,
    );
    expect(await page.innerText('#headline')).toMatch(/\*\*\*.*no such file/);
    expect(await page.content()).not.toContain(SECRET);
    await shoot(page, 'rolled-back');

    await edit(shared.as('ci job 31'), path, mend);
    await shows(page, '.headline.quiet', /A later deploy has mended.*The rollout of reverted was rolled back/);
    await shoot(page, 'mended');
    await page.close();
  });

  test('a rollback that someone asked for is no failure, through the sidecar or past it', async () => {
    const hosts = { asked: shared.sidecar.host, bypassed: swarm.host };
    await Promise.all(
      Object.entries(hosts).map(async ([name, host]) => {
        await edit(shared.as('ci job 40'), await running(name), mend);
        await shared.history.rollout(name, 'completed');
        await docker(host).must(['service', 'rollback', '--detach', name]);
        await shared.history.rollout(name, 'rolled back');
      }),
    );
    const page = await shared.open('');
    for (const name of Object.keys(hosts)) {
      await page.fill('#search', name);
      await shows(page, '.headline.applied', 'No refused writes or failed deploys');
      expect(await page.locator('tbody .badge.problem').count()).toBe(0);
    }
    await page.close();
  });

  test('a key outside ASCII can be read and searched, and a rival keeps its name when its record is dropped', async () => {
    const { history, as, open } = await standing(['--history-size', '4KiB', '--follow', 'off']);
    const path = `/services/${(await createService(swarm.api)).ID}`;
    const late = await readDraft(as('the loser'), path, label('équipe'));
    await edit(as('the winner'), path, (spec) => (spec.Labels['équipe'] = 'won'));
    const other = `/services/${(await createService(swarm.api)).ID}`;
    for (let at = 0; (await history.read({ actor: 'the winner' })).records.length > 0; at++)
      await edit(as('others'), other, label(`n${at}`));
    await late.send(as('the loser'));
    const page = await open('ÉQUIPE');
    await shows(page, '#headline', /because Labels."équipe" had changed.*by the winner at/);
    await shows(page, '#details', /the winner, at .* no longer kept/);
    await page.close();
  });

  test('a rollout that ends while dockerd is out of reach is not shown as running, nor with a made-up length', async () => {
    const wire = await cuttable(swarm.host);
    const { history, as, open } = await standing([], wire.host);
    const path = await running('unseen', {}, as('ci'));
    // The rollout waits for a node's label, which comes only once the wire is cut.
    await edit(as('ci'), path, (spec) => (spec.TaskTemplate.Placement = { Constraints: ['node.labels.gate==open'] }));
    await history.rollout('unseen', 'running');
    const page = await open('unseen');
    await wire.cut();
    await shows(page, '#live', 'Cannot reach Swarm');
    await shows(page, '#headline', 'What runs now is not known');
    await shows(page, 'tbody tr', /rollout.*unknown/);
    await shoot(page, 'unreachable');

    await edit(swarm.api, `/nodes/${swarm.nodeId}`, (node) => (node.Labels.gate = 'open'));
    await waitFor('its end', async () => (await swarm.api.read(path)).UpdateStatus.State === 'completed');
    const mendedAt = new Date().toISOString();
    await wire.mend();
    await page.locator('tbody tr', { hasText: 'completed' }).click();
    await shows(page, '#details', /at least .*; its end was not seen/);
    expect((await history.rollout('unseen', 'completed')).endedAt < mendedAt).toBe(true);
    await page.close();
  });
});

/** A way to a daemon's socket that can be cut and mended. */
async function cuttable(host: string) {
  const path = join(tempDir(), 'wire.sock');
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(host.replace('unix://', ''));
    for (const socket of [near, far]) sockets.add(socket.on('error', () => undefined));
    near.pipe(far).pipe(near);
  });
  const mend = () => once(server.listen(path), 'listening');
  const cut = async () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  defer(cut);
  await mend();
  return { host: `unix://${path}`, cut, mend };
}
