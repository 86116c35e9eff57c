// The proxies that specgate is measured beside, each between two unix sockets.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { program, ROOT, start, tempDir } from '../lab/index.ts';

/** What passing bytes through costs when it is done very well. `bind` and `server` are added to those two lines. */
export async function startHaproxy(upstream: string, { bind = '', server = '' } = {}) {
  const dir = tempDir();
  const [socket, config] = [join(dir, 'haproxy.sock'), join(dir, 'haproxy.cfg')];
  const lines = ['global', 'maxconn 200', 'listen proxy', 'mode http', 'http-reuse always'];
  const timeouts = ['connect', 'client', 'server'].map((side) => `timeout ${side} 1h`);
  writeFileSync(
    config,
    [...lines, ...timeouts, `bind unix@${socket} ${bind}`, `server upstream unix@${upstream} ${server}`, ''].join('\n'),
  );
  const haproxy = start(program('haproxy'), ['-db', '-f', config]);
  await haproxy.until('HAProxy to listen', () => existsSync(socket));
  return { pid: haproxy.pid, socket, host: `unix://${socket}` };
}

/** What Node's HTTP costs by itself. */
export async function startBareProxy(upstream: string) {
  const socket = join(tempDir(), 'bare.sock');
  const proxy = start(process.execPath, [join(ROOT, 'test/bench/bare.js'), socket, upstream]);
  await proxy.until('the bare proxy to listen', () => existsSync(socket));
  return { pid: proxy.pid, host: `unix://${socket}` };
}
