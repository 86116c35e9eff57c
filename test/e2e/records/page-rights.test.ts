// The page has no login. With a caller's Nomad token it may learn what became of that caller's deploy, and no more.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BROWSER, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import {
  api,
  createJob,
  type Nomad,
  serviceJob,
  startNomad,
  startNomadSidecar,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { shoot, shows } from '../../lab/page.ts';
import { suite } from '../../lab/suite.ts';
import { crashing, jobRun, release, running } from '../releases/nomad/deploying.ts';
import { pipeline } from '../releases/nomad/recording.ts';

const OF_OTHERS = /alice|carol|Code: 4[12]/g;

suite('the page on Nomad with ACLs', ['namespace', 'nomad', BROWSER], () => {
  let browser: Awaited<ReturnType<typeof startBrowser>>;
  let nomad: Nomad;
  beforeAll(async () => {
    [browser, nomad] = await Promise.all([startBrowser(), startNomad({ acl: true, client: true })]);
  });
  afterAll(() => browser?.close());

  async function standing() {
    const history = await historyListener();
    const { url } = await startNomadSidecar(nomad, history.args);
    const { SecretID: token } = await nomad.api.ok('PUT', '/v1/acl/token', { Name: 'bob', Type: 'management' });
    const present = () => api(history.url).read('/present');
    return { history, caller: { url, token }, present };
  }

  test("shows neither others' revisions nor their errors, before or after the caller's own", async () => {
    const { history, caller, present } = await standing();
    const deploy = (through: typeof caller, actor: string, job: object, code: number) =>
      pipeline(through, 'shop').deploy([jobRun(job)], code, ['--actor', actor]);
    await deploy(nomad, 'alice', release('shop', '1'), 0);
    await deploy(nomad, 'alice', running(crashing('shop'), 'exit 41'), 3);
    const page = await openPage(browser, history.url);
    await deploy(caller, 'bob', release('shop', '3'), 0);
    await shows(page, '#headline', 'Live now: revision 3 of shop');
    await waitFor('its state', async () => (await present()).states[0]?.state === 'healthy');
    await deploy(nomad, 'carol', running(crashing('shop'), 'exit 42'), 3);

    // The page asks each second, so a reading that stays the same for longer shows that the token has been dropped.
    const served = new Set<string>();
    const isOver = async () => {
      const now = await present();
      served.add(JSON.stringify(now));
      return (
        Date.now() - Date.parse(now.states[0].readAt) > 8_000 && Date.now() - Date.parse(now.releases[0].readAt) > 8_000
      );
    };
    await waitFor('the last reading', async () => (await isOver()) || [...served].join().match(OF_OTHERS), 60_000);
    expect([...served].join().match(OF_OTHERS)).toBeNull();
    expect(await present()).toMatchObject({ releases: [{ id: '3', actor: 'bob', status: 'deployed' }], gaps: [] });
    expect((await history.read()).rollouts.filter(({ endedAt }) => endedAt)).toMatchObject([{ state: 'completed' }]);

    // A minute on, the page no longer calls that the present.
    await page.route(/history\?/, async (route) => {
      const reply = await (await route.fetch()).json();
      await route.fulfill({ json: { ...reply, now: new Date(Date.now() + 60_000).toISOString() } });
    });
    await page.fill('#search', 'revision 3');
    await shows(page, '#headline', /Live at \w+ \d+, [\d:]+: revision 3 of shop/);
    await shoot(page, 'nomad-settled');
    await page.close();
  }, 180_000);

  test("follows a write with no release through Nomad's own revert, and keeps its error after the next", async () => {
    const { history, caller, present } = await standing();
    const as = (actor: string) => api(caller.url, { ...tokenHeader(caller.token), 'Specgate-Actor': actor });
    await createJob(as('ci job 1'), serviceJob('plain'));
    await history.rollout('plain', 'completed');
    await createJob(as('ci job 2'), serviceJob('plain', { command: '/no/such' }));
    const page = await openPage(browser, history.url);
    await shows(page, '.headline.problem', /was rolled back.*by ci job 2.*Driver Failure.*Now plain is healthy/);
    await shoot(page, 'nomad-reverted');

    await createJob(as('ci job 3'), serviceJob('plain', { Meta: { release: '3' } }));
    await shows(page, '.headline.quiet', 'A later deploy has mended');
    expect((await present()).states[0].errors).toEqual([
      expect.objectContaining({ text: expect.stringMatching(/Driver/) }),
    ]);
    await page.close();
  });
});
