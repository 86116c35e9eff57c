// Pipelines around one lock, on either cluster. Nothing here registers a clean-up, so the tests may be concurrent.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, test } from 'vitest';
import { type Api, type Process, SPECGATE, start, tempDir, unique } from '../../../lab/index.ts';

export const WAIT_MS = 90_000;
/** In a script. */
export const NESTED = `'${process.execPath}' '${SPECGATE}'`;

export const hashOf = (name: string) => createHash('sha256').update(name).digest('hex');

export interface Cluster {
  front: 'docker' | 'nomad';
  api: Api;
  /** The environment in which the CLI and specgate reach this address. */
  envFor(url: string): NodeJS.ProcessEnv;
  /** A line of shell that stores this release of an object with one task. */
  write(id: string, release: string): string;
  stored(id: string): Promise<string | undefined>;
  /** A line of shell that tries to remove the lock and the tickets of this name. */
  sweep(name: string): string;
  /** The lock and the tickets of this name. */
  objects(name: string): Promise<unknown[]>;
  /** Tries the lock as release 0.1.0 does. Resolves to a way to release it, if it was granted. */
  lockAsReleased(name: string): Promise<(() => Promise<unknown>) | undefined>;
}

export type Locking = ReturnType<typeof useLocking>;

export function useLocking(startCluster: () => Promise<Cluster>) {
  const started: Process[] = [];
  const servers: Server[] = [];
  const lab = {
    cluster: undefined as Cluster,
    dir: '',
    file(content: string) {
      const path = join(lab.dir, unique('file'));
      writeFileSync(path, content);
      return path;
    },
    start(args: string[], env = {}) {
      const all = { ...lab.cluster.envFor(lab.cluster.api.url), TMPDIR: lab.dir, ...env };
      const child = start(process.execPath, [SPECGATE, ...args], { env: all, kept: true });
      started.push(child);
      const says = (words: string) => child.until(words, () => (child.stdout + child.stderr).includes(words), WAIT_MS);
      /** Closes the input, and waits for the end. */
      async function end() {
        child.child.stdin.end();
        return { code: await child.exited, stdout: child.stdout, stderr: child.stderr };
      }
      return Object.assign(child, { says, end, die: () => process.kill(-child.pid, 'SIGKILL') });
    },
    run: (flags: string[], script: string[], env = {}) =>
      lab.start(['run', ...flags, '--', 'sh', '-ec', script.join('\n')], env),
    /** Holds the lock, and goes on with `rest` at `end`. */
    async hold(name: string, rest: string[] = [], env = {}) {
      const run = lab.run(['--lock', name], ['echo holding', 'read _ || true', ...rest], env);
      await run.says('holding');
      return run;
    },
    /** A way to the cluster. `intercept` may delay a request, or resolve to a reply of its own. */
    async gateway(intercept: (request: IncomingMessage) => unknown) {
      const server = createServer((request, response) => {
        const answer = async (body: string) => {
          const own: any = await intercept(request);
          const reply = own?.status ? own : await lab.cluster.api.send(request.method, request.url, body || undefined);
          response.writeHead(reply.status, reply.headers).end(reply.text);
        };
        text(request)
          .then(answer)
          .catch(() => response.destroy());
      });
      servers.push(server);
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const scheme = lab.cluster.front === 'docker' ? 'tcp' : 'http';
      return lab.cluster.envFor(`${scheme}://127.0.0.1:${(server.address() as AddressInfo).port}`);
    },
    /** A concurrent test with a lock name of its own. */
    scenario: (title: string, body: (name: string) => Promise<void>) =>
      test.concurrent(title, { timeout: 180_000 }, () => body(unique('shop'))),
  };
  beforeAll(async () => {
    lab.dir = tempDir();
    lab.cluster = await startCluster();
  }, 180_000);
  afterAll(async () => {
    await Promise.all(started.map((child) => child.stop('SIGKILL')));
    for (const server of servers) server.close().closeAllConnections();
  });
  return lab;
}
