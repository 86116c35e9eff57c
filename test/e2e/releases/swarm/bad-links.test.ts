// An undo gets through a slow link, a manager that is restarting, and calls that keep failing.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createService, type Received, serviceSpec, startScriptedUpstream, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { ended, service, shell, useStacks } from './stacks.ts';

const NO_MANAGER =
  'This node is not a swarm manager. Use "docker swarm init" or "docker swarm join" to connect this node to swarm and try again.';

suite('a deploy to Swarm over a bad link', ['swarm', 'docker'], () => {
  const lab = useStacks();

  /** Passes requests on to the daemon, unless `meddle` gives an error to answer with. */
  async function startLink(meddle: (request: Received) => Promise<string | undefined> | string | undefined) {
    const { host } = await startScriptedUpstream(async (request, response) => {
      const { method, url, body, headers } = request;
      const message = url.includes('/events') ? 'no events' : await meddle(request);
      if (message) return response.writeHead(503).end(JSON.stringify({ message }));
      const reply = await lab.swarm.api.send(method, url, body || undefined, headers);
      return response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    return (...command: string[]) =>
      lab.start(['run', '--atomic', '--lock=shop', '--', ...command], { env: { DOCKER_HOST: host }, input: undefined });
  }

  test('rides out a manager that says it is none, in the wait and in the undo', async () => {
    const stack = lab.stack();
    await stack.seed({ a: service('1') });
    // A real restart says this too briefly to be met every time.
    let denials = 0;
    const start = await startLink(({ url }) =>
      denials > 0 && !url.includes('/configs') && denials-- ? NO_MANAGER : undefined,
    );
    for (const [tag, reply, expected] of [
      ['2', '\n', 0],
      ['3', '', 1],
    ] as const) {
      const run = start(...shell(stack.command({ a: service(tag) }), 'echo written', 'read _'));
      await run.until('the write', () => run.stdout.includes('written'), 80_000);
      denials = 4;
      run.child.stdin.end(reply);
      const { code, stderr } = await ended(run);
      expect({ code, denials, running: await stack.running() }, stderr).toEqual({
        code: expected,
        denials: 0,
        running: { a: ['2'] },
      });
    }
  }, 180_000);

  test('puts a service back while the removal of another keeps failing', async () => {
    const stack = lab.stack();
    await stack.seed({ a: service('1') });
    let isStuck = true;
    const start = await startLink(({ method, url }) =>
      isStuck && method === 'DELETE' && url.includes('/services') ? 'not now' : undefined,
    );
    const run = start(...shell(stack.command({ a: service('2'), new: service('2') }), 'exit 9'));
    await run.until('the undo', () => run.stderr.includes('not now'), 80_000);
    await waitFor(
      'the earlier release',
      async () => (await stack.stored()).a === '1' && (await stack.running()).a[0] === '1',
      60_000,
    );
    isStuck = false;
    expect({ code: (await ended(run)).code, running: await stack.running() }).toEqual({
      code: 9,
      running: { a: ['1'] },
    });
  }, 180_000);

  test('reports an applied update as applied, though the reads after it fail', async () => {
    const stack = lab.stack();
    await stack.seed({ a: service('1') });
    let failures = 0;
    const start = await startLink(({ method, url }) => {
      if (method === 'POST' && url.includes('/services/')) failures = 3;
      return method === 'GET' && url.startsWith('/services') && failures > 0 && failures-- ? 'not now' : undefined;
    });
    const { code, stderr } = await ended(start(...stack.command({ a: service('2') })));
    expect({ code, failures, running: await stack.running() }, stderr).toEqual({
      code: 0,
      failures: 0,
      running: { a: ['2'] },
    });
  });

  test('puts 400 services back at 300 ms a request and 1.5 s a connect, over a few connections', async () => {
    const names = Array.from({ length: 400 }, (_, at) => `many-${at}`);
    for (const name of names) await createService(lab.swarm.api, serviceSpec(name));
    const edited = async () => (await lab.swarm.api.read('/services')).filter(({ Spec }) => Spec.Labels.release).length;
    // The link turns slow only for the undo, and then makes every connection anew.
    let isSlow = false;
    const sockets = new Set();
    const start = await startLink(async ({ socket }) => {
      const isNew = isSlow && !sockets.has(socket);
      if (isNew) sockets.add(socket);
      return isSlow ? sleep(isNew ? 1800 : 300, undefined) : undefined;
    });
    const script = `
      const call = (method, path, body) => new Promise((resolve) => {
        const options = { socketPath: process.env.DOCKER_HOST.slice(7), method, path, headers: { 'Content-Type': 'application/json' } };
        http.request(options, (reply) => resolve(require('stream/consumers').json(reply))).end(JSON.stringify(body));
      });
      call('GET', '/services').then(async (services) => {
        for (const { ID, Version, Spec } of services.filter(({ Spec }) => Spec.Name.startsWith('many-')))
          await call('POST', '/services/' + ID + '/update?version=' + Version.Index, { ...Spec, Labels: { release: '2' } });
        console.log('written');
        process.stdin.resume().on('end', () => process.exit(9));
      })`;
    const run = start(process.execPath, '-e', script);
    await run.until('the writes', () => run.stdout.includes('written'), 120_000);
    expect(await edited()).toBe(400);
    isSlow = true;
    run.child.stdin.end();
    const { code, stderr } = await ended(run);
    expect({ code, edited: await edited() }, stderr.slice(-1000)).toEqual({ code: 9, edited: 0 });
    expect(sockets.size).toBeLessThan(30);
  }, 420_000);
});
