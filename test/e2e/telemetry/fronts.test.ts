// What every front tells about a write, against the real upstreams, and what none may tell.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  api,
  type Collector,
  checkedRegister,
  createJob,
  docker,
  etcdctl,
  jobPath,
  must,
  program,
  ROOT,
  run,
  startCollector,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { explainer } from '../../lab/explain.ts';
import { BROWSER, type HistoryListener, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import { newTrace, LONG_FLUSH, spanOf } from '../../lab/telemetry.ts';
import { FRONTS, type Fronts, startFronts } from '../../lab/all-fronts.ts';

const SECRET = 'hunter2';

/** The page's markup, and the details of each record in turn. */
async function everythingOnThePage(url: string) {
  const browser = await startBrowser();
  onTestFinished(() => browser.close());
  const page = await openPage(browser, url);
  await page.locator('tbody tr').first().waitFor();
  return page.evaluate<string>(`{
    for (let more; (more = document.querySelector('.more')); ) more.click();
    const details = [...document.querySelectorAll('tbody tr')].map((_, i) => {
      document.querySelectorAll('tbody tr')[i].click();
      return document.querySelector('aside').innerHTML;
    });
    document.documentElement.outerHTML + details;
  }`);
}

suite('a sidecar with all four fronts', ['swarm', 'docker-29', 'nomad', 'etcd', 'etcdctl', 'promtool', BROWSER], () => {
  let collector: Collector;
  let admin: HistoryListener;
  let lab: Fronts;
  beforeAll(async () => {
    [collector, admin] = [await startCollector(), await historyListener()];
    const env = { ...collector.env, ...LONG_FLUSH, OTEL_EXPORTER_OTLP_HEADERS: `authorization=${SECRET}` };
    lab = await startFronts([...admin.args, '--log-level', 'debug'], env);
  });

  test.each(FRONTS)('%s: a conflict shows its steps and paths, and links to its rival', async (front) => {
    const read = await lab.create[front]('first');
    await (await read())('earlier');
    const [mine, theirs] = [await read(), await read()];
    const [trace, rivalsTrace] = [newTrace(), newTrace()];
    expect((await theirs('theirs', rivalsTrace.headers)).outcome).toBe('forwarded');
    expect((await mine('mine', trace.headers)).outcome).toBe('conflict');

    const server = await spanOf(collector, trace, 'server');
    const write = await spanOf(collector, trace, 'specgate.write');
    const rival = await spanOf(collector, rivalsTrace, 'specgate.write');
    expect([server.parentSpanId, write.parentSpanId]).toEqual([trace.spanId, server.spanId]);
    expect(write.links).toEqual([
      { traceId: rival.traceId, spanId: rival.spanId, attributes: { 'specgate.link': 'rival' } },
    ]);
    expect(write.attributes).toMatchObject({
      'specgate.front': front,
      'specgate.object.id': rival.attributes['specgate.object.id'],
      'specgate.policy': 'spec',
      'specgate.outcome': 'conflict',
      'specgate.attempts': 1,
      'specgate.version.base': rival.attributes['specgate.version.base'],
      'specgate.version.current': expect.stringMatching(/^\d+$/),
      'specgate.paths': expect.arrayContaining([expect.stringMatching(/\.note$|^value$/)]),
    });
    const steps = collector.children(write).map(({ name }) => name);
    const isLocking = (name: string) => name.includes('/v1/var/');
    expect(steps.some(isLocking)).toBe(front === 'nomad');
    const [wait, send, ...reads] = steps.filter((name) => !isLocking(name));
    expect([wait, send]).toEqual(['specgate.wait', server.name]);
    expect(reads[0]).toMatch(/^GET \/|\/GetService$|\/Range$/);
    const logged = () => lab.sidecar.logs('write').find(({ trace_id }) => trace_id === trace.traceId);
    expect(await lab.sidecar.until('the log line', logged)).toMatchObject({ front, span_id: write.spanId });

    const verb = { nomad: 'register', etcd: 'txn' }[front] ?? 'update';
    const { seq } = await waitFor("the rival's record", async () =>
      (await admin.records({ front })).find(({ traceId }) => traceId === rivalsTrace.traceId),
    );
    expect(await admin.records({ front, outcome: 'conflict' })).toMatchObject([{ verb, rivals: [{ seq }] }]);
  });

  test('a rival that had no precondition is linked too', async () => {
    const job = await createJob(lab.jobs);
    const [trace, scaling] = [newTrace(), newTrace()];
    await lab.jobs.ok('PUT', jobPath(job.ID, '/scale'), { Count: 2, Target: { Group: 'web' } }, scaling.headers);
    await checkedRegister(lab.jobs, job, undefined, trace.headers);
    expect((await spanOf(collector, trace, 'specgate.write')).links).toMatchObject([{ traceId: scaling.traceId }]);
  });

  test('the docker CLI hands over a trace in DOCKER_CUSTOM_HEADERS', async () => {
    const trace = newTrace();
    const env = { DOCKER_CUSTOM_HEADERS: `traceparent=${trace.headers.traceparent}` };
    await docker(lab.urls.docker, 'docker-29').must(['node', 'ls'], { env });
    expect((await spanOf(collector, trace, 'server')).parentSpanId).toBe(trace.spanId);
  });

  // It comes after the conflicts, which give each series its first sample.
  test('every query of the Grafana dashboard parses, and names only real metrics and labels', async () => {
    const { panels } = JSON.parse(readFileSync(join(ROOT, 'deploy/grafana-dashboard.json'), 'utf8'));
    const targets = panels.flatMap((panel) => panel.targets);
    const queries: string[] = targets.map(({ expr }) => expr.replace(/\$__\w+/g, '5m'));
    const file = join(tempDir(), 'rules.json');
    const rules = queries.map((expr, i) => ({ record: `query${i}`, expr }));
    writeFileSync(file, JSON.stringify({ groups: [{ name: 'dashboard', rules }] }));
    expect(await must(program('promtool'), ['check', 'rules', file])).toContain(`SUCCESS: ${queries.length} rules`);

    const series = Object.keys(await admin.series());
    for (const [i, query] of queries.entries()) {
      const [, metric, matchers] = /(\w+)\{(.*?)\}/.exec(query);
      const own = series.filter((each) => each.split('{')[0] === metric);
      expect(own, metric).not.toEqual([]);
      const grouped = /by \((.*?)\)/.exec(query)?.[1].split(', ') ?? [];
      const shown = targets[i].legendFormat?.match(/(?<=\{\{)\w+/g) ?? [];
      // Prometheus itself adds `instance`.
      const labels = [...matchers.match(/\w+(?=!?=)/g), ...grouped, ...shown].filter((name) => name !== 'instance');
      for (const name of labels) expect(String(own), query).toMatch(new RegExp(`[{,]${name}=`));
    }
  });

  // It stops the upstreams and the sidecar, so it comes last.
  test('no planted secret reaches a span, a metric, a log, the history, the page, `explain` or an error', async () => {
    const { engine, jobs, sidecar, urls } = lab;
    const registryAuth = btoa(JSON.stringify({ username: 'ci', password: SECRET }));
    const headers = { 'x-registry-auth': registryAuth, cookie: SECRET, baggage: `key=${SECRET}`, 'x-key': SECRET };
    const told: string[] = [];
    const writers = [];
    for (const front of FRONTS) {
      const write = await (await lab.create[front](`${SECRET}-1`))();
      await write(`${SECRET}-2`, headers);
      const refused = [
        await write(`${SECRET}-3`, headers),
        await write(`${SECRET}-4`, { ...headers, 'specgate-policy': 'merge' }),
        await write(`${SECRET}-5`, { 'specgate-policy': SECRET }),
      ];
      expect(refused.map(({ outcome }) => outcome)).toEqual(['conflict', 'conflict', 'undefined']);
      told.push(...refused.map(({ said }) => said));
      writers.push(write);
    }

    await engine.ok('POST', '/secrets/create', { Name: 'password', Data: btoa(SECRET) });
    await engine.get(`/services?filters=${encodeURIComponent(JSON.stringify({ label: [`note=${SECRET}`] }))}`);
    await engine.get(`http://user:${SECRET}@docker/no/such/route?token=${SECRET}`);
    await jobs.ok('PUT', '/v1/var/app', { Items: { password: SECRET } });
    await api(urls.nomad, { Authorization: `Bearer ${SECRET}` }).get(`/v1/jobs?prefix=${SECRET}`);
    await api(urls.etcd).get(`/v2/keys/${SECRET}?value=${SECRET}`);
    await etcdctl(urls.etcd).ok('user', 'add', `app:${SECRET}`);
    for (const body of [`{"${SECRET}`, `${'['.repeat(200)}"${SECRET}"`]) {
      told.push((await engine.post('/services/none/update?version=1', body)).text);
      told.push((await jobs.send('PUT', '/v1/jobs', body)).text);
    }

    const explain = explainer(['--docker-upstream', lab.swarm.host, '--nomad-upstream', lab.nomad.url], {
      NOMAD_TOKEN: lab.nomad.token,
    });
    const explained: string[] = [];
    for (const front of ['docker', 'nomad']) {
      const { name } = (await admin.records({ front, outcome: 'conflict' })).at(-1);
      const sources = [[name], [name, '--admin-listen', admin.url]];
      const ways = sources.flatMap((args) => [args, [...args, '--json']]);
      explained.push(...(await Promise.all(ways.map((args) => explain.text(...args)))));
    }

    await Promise.all([lab.swarm.kill(), lab.nomad.server.kill(), lab.etcd.members[0].kill()]);
    for (const write of writers) told.push((await write(`${SECRET}-6`, headers)).said);
    const { text: scraped } = await admin.scrape();
    const [history, shown] = [JSON.stringify(await admin.read()), await everythingOnThePage(admin.url)];
    expect(await sidecar.stop()).toBe(0);

    const exported = (signal: string) =>
      String(collector.requests.filter(({ path }) => path.endsWith(signal)).map(({ body }) => body.toString('latin1')));
    // Each comes with something that it must hold, so that an empty one cannot pass.
    for (const [output, sign] of [
      [exported('traces'), 'Env.PASSWORD'],
      [exported('metrics'), 'specgate.writes'],
      [exported('logs'), 'Env.PASSWORD'],
      [history, 'Env.PASSWORD'],
      [shown, 'Env.PASSWORD'],
      ...explained.map((output) => [output, 'Env.PASSWORD']),
      [scraped, 'rpc_server_call_duration'],
      [sidecar.stderr + sidecar.stdout, '"level":"debug"'],
      [String(told), 'cannot reach the upstream'],
    ]) {
      expect(output).toContain(sign);
      for (const secret of [SECRET, btoa(SECRET), registryAuth, lab.nomad.token]) expect(output).not.toContain(secret);
    }
    expect(sidecar.logs('telemetry is incomplete')).toEqual([]);
    expect(await run(program('promtool'), ['check', 'metrics'], { input: scraped })).toMatchObject({ code: 0 });
  });
});
