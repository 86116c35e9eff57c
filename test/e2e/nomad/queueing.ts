// A sidecar whose calls to Nomad are recorded, and whose turn a test can hold while writes queue in a known order.
import { type Api, api, freePort, jobPath, startScriptedUpstream, waitFor } from '../../lab/index.ts';

type Upstream = { url: string; token?: string };

export async function tapped<Sidecar extends { api: Api }>(
  upstream: Upstream,
  args: string[],
  launch: (behind: Upstream, args: string[]) => Promise<Sidecar>,
) {
  const hooks: { held?: Promise<void>; onRegistered?: (response) => unknown } = {};
  const tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
    if (url.startsWith('/v1/event/stream')) return void response.writeHead(501).end();
    if (url.endsWith('?hold')) await hooks.held;
    const plain = { ...headers, 'accept-encoding': 'identity' };
    const reply = await api(upstream.url).send(method, url, body || undefined, plain);
    if (url === '/v1/jobs') await hooks.onRegistered?.(response);
    response.writeHead(reply.status, reply.headers).end(reply.text);
  });
  const admin = `http://127.0.0.1:${await freePort()}`;
  const behind = { url: tap.host, token: upstream.token };
  const sidecar = await launch(behind, [...args, '--admin-listen', admin]);
  const depth = async () => Number(/^specgate_queue_depth\S* (\d+)/m.exec((await api(admin).get('/metrics')).text)[1]);
  let since = 0;
  return Object.assign(sidecar, {
    hooks,
    depth,
    /** The calls for this job since the last queue was let go, but for its history, which any slow write reads. */
    calls: (id: string) =>
      tap.requests
        .slice(since)
        .filter(({ url }) => !url.includes('/versions'))
        .filter(({ url, body }) => url.includes(`/${id}`) || body.includes(`"${id}"`))
        .map(({ url }) => (url.startsWith('/v1/jobs') ? 'register' : (url.split('?')[0].split('/')[4] ?? 'read'))),
    /** Queues the writes behind a scaling event, which stores no version, and gives what each of them resolves to. */
    async queued(id: string, writes: (() => Promise<any>)[]) {
      let release: () => void;
      hooks.held = new Promise((resolve) => (release = resolve));
      const event = sidecar.api.post(jobPath(id, '/scale?hold'), { Target: { Group: 'web' }, Message: 'hold' });
      await waitFor('the turn to be held', () => tap.requests.some(({ url }) => url === jobPath(id, '/scale?hold')));
      const replies = [];
      for (const write of writes) {
        replies.push(write());
        await waitFor('the write to queue', async () => (await depth()) === replies.length);
      }
      since = tap.requests.length;
      release();
      await event;
      return Promise.all(replies);
    },
  });
}
