// A deploy through a standing sidecar fails and is undone. `run`, `explain` and the page must tell the same story.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import { explainer, timeless } from '../../lab/explain.ts';
import { BROWSER, type HistoryListener, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import {
  IMAGE,
  program,
  serviceJob,
  startDockerSidecar,
  startNomad,
  startNomadSidecar,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { shoot, shows } from '../../lab/page.ts';
import { suite } from '../../lab/suite.ts';

const SECRET = 'correct-horse-battery';
const [GOOD, BAD] = ['exec sleep 86400', 'echo a line of its log; exit 7'];

interface Stage {
  readonly cluster: string;
  readonly history: HistoryListener;
  /** These lead to the standing sidecar. */
  readonly env: NodeJS.ProcessEnv;
  /** The command that deploys `shop` with this script as its web server. */
  commandFor(script: string): string[];
}

async function playFailedDeploy({ cluster, history, env, commandFor }: Stage) {
  const report = join(tempDir(), 'report.json');
  const deploy = (actor: string, script: string) =>
    command(
      ['run', '--atomic', '--lock', 'shop', '--actor', actor, '--report', report, '--', ...commandFor(script)],
      env,
    );
  const good = await deploy('shop/ci job 411', GOOD);
  expect(good.code, good.stderr).toBe(0);
  const failed = await deploy('shop/ci job 412', BAD);
  expect(failed.code, failed.stderr).toBe(3);

  const { actor, objects } = JSON.parse(readFileSync(report, 'utf8'));
  const { cause } = objects.find((object) => object.cause);
  const [, live] = /revision (\d+) is live/.exec(failed.stderr);
  expect([actor, live, cause]).toEqual(['shop/ci job 412', '1', expect.stringMatching(/exit (\(|code: )7/i)]);
  expect(failed.stderr).toContain(cause);

  const explained = timeless(await explainer([], env).text('shop'));
  for (const part of [`By ${actor} at T`, cause, `Runs now revision ${live},`]) expect(explained).toContain(part);

  const browser = await startBrowser();
  try {
    const page = await openPage(browser, history.url, { timezoneId: 'UTC' });
    await shows(page, '.headline.problem', /Revision 2 of shop.*Now \S+ is healthy/);
    const headline = await page.innerText('#headline');
    for (const part of [`by ${actor} failed, and was undone`, cause, `Live now: revision ${live} of shop.`])
      expect(headline).toContain(part);
    await shoot(page, `release-${cluster}`);
    // Neither the lock, nor the record, nor the plan's checks, nor the undo has a row of its own.
    expect(await page.locator('tbody tr').allInnerTexts()).toEqual([
      expect.stringMatching(/shop\s+revision 2\s+shop\/ci job 412\s[^]*undone$/),
      expect.stringMatching(/shop\s+revision 1\s+shop\/ci job 411\s[^]*deployed$/),
    ]);
    expect(await page.innerText('#details')).toMatch(/changed, then (put back|rolled back by the cluster)/);
    const served = await Promise.all(
      ['present', 'history'].map(async (path) => (await fetch(`${history.url}/${path}`)).text()),
    );
    const hidden = [SECRET, 'a line of its log', IMAGE, 'specgate-', env.NOMAD_TOKEN ?? SECRET];
    expect(hidden.filter((text) => served.join().includes(text))).toEqual([]);

    await page.locator('#details .link').first().click();
    const writer = await page.innerText('#details h2');
    expect((await deploy('shop/ci job 413', `${GOOD}1`)).code).toBe(0);
    await shows(page, '.headline.quiet', /A later deploy has mended.*Live now: revision 3 of shop/);
    expect(page.complaints).toEqual([]);
    return writer;
  } finally {
    await browser.close();
  }
}

suite('one story on Swarm', ['swarm', BROWSER], () => {
  test('`run`, `explain` and the page give the same author, cause and live revision', async () => {
    const [swarm, history] = [await startSwarm(), await historyListener()];
    const sidecar = await startDockerSidecar(swarm.host, history.args);
    const file = join(tempDir(), 'stack.yml');
    const service = (script: string, release: string) => ({
      image: IMAGE,
      command: ['sh', '-c', script],
      environment: { PASSWORD: SECRET, RELEASE: release },
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: { update_config: { monitor: '2s' }, restart_policy: { delay: '500ms' } },
    });
    let release = 0;
    const commandFor = (script: string) => {
      const services = { web: service(script, String(++release)), worker: service(GOOD, String(release)) };
      writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
      return [program('docker'), 'stack', 'deploy', '--resolve-image', 'never', '-c', file, 'shop'];
    };
    const writer = await playFailedDeploy({
      cluster: 'swarm',
      history,
      env: { DOCKER_HOST: sidecar.host },
      commandFor,
    });
    expect(writer).toMatch(/^shop_\w+: update by shop\/ci job 412$/);

    // The releases are the cluster's, so they outlast the sidecar.
    await sidecar.stop();
    await startDockerSidecar(swarm.host, history.args);
    await expect
      .poll(async () => (await releasesAt(history)).map(({ status }) => status), { timeout: 30_000 })
      .toEqual(['deployed', 'undone', 'deployed']);
  }, 180_000);
});

suite('one story on Nomad with ACLs', ['namespace', 'nomad', BROWSER], () => {
  test('`run`, `explain` and the page give the same author, cause and live revision', async () => {
    const [nomad, history] = [await startNomad({ acl: true, client: true }), await historyListener()];
    // The sidecar's own token could read everything, and must not be used for the page.
    const start = () => startNomadSidecar(nomad, history.args, { env: { NOMAD_TOKEN: nomad.token } });
    const sidecar = await start();
    const { SecretID } = await nomad.api.ok('PUT', '/v1/acl/token', { Name: 'deployer', Type: 'management' });
    const file = join(tempDir(), 'shop.json');
    const commandFor = (script: string) => {
      const Job = serviceJob('shop', { group: { Update: { HealthCheck: 'task_states', MinHealthyTime: 2e9 } } });
      const Config = { command: '/bin/sh', args: ['-c', script] };
      Object.assign(Job.TaskGroups[0].Tasks[0], { Config, Env: { PASSWORD: SECRET } });
      writeFileSync(file, JSON.stringify({ Job }));
      return [program('nomad'), 'job', 'run', '-json', file];
    };
    const env = { NOMAD_ADDR: sidecar.url, NOMAD_TOKEN: SecretID };
    const writer = await playFailedDeploy({ cluster: 'nomad', history, env, commandFor });
    expect(writer).toBe('shop: register by shop/ci job 412 with token "deployer"');

    await sidecar.stop();
    await start();
    await expect.poll(async () => (await presentAt(history)).isPending, { timeout: 30_000 }).toBe(false);
    expect(await presentAt(history)).toMatchObject({ releases: [], gaps: [] });
  }, 180_000);
});

const presentAt = async ({ url }: HistoryListener): Promise<any> => (await fetch(`${url}/present`)).json();
const releasesAt = async (history: HistoryListener) => (await presentAt(history)).releases;
