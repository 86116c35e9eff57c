// An npm registry that offers what package-lock.json names, out of the cache that `npm ci` filled.
// With it an install runs as it does for a user, from an empty cache, although the lab has no network.
import { createReadStream, existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { must, ROOT } from './index.ts';

const LOCKED = Object.entries<any>(JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8')).packages)
  .filter(([path]) => path !== '')
  .map(([path, entry]) => ({ name: path.split('node_modules/').at(-1), ...entry }));

/** npm files a tarball under its digest. */
function cached(cache: string, integrity: string) {
  const [algorithm, digest] = integrity.split('-');
  const hex = Buffer.from(digest, 'base64').toString('hex');
  return join(cache, '_cacache/content-v2', algorithm, hex.slice(0, 2), hex.slice(2, 4), hex.slice(4));
}

/** The server is not yet bound. */
export async function npmRegistry() {
  const cache = process.env.npm_config_cache ?? (await must('npm', ['config', 'get', 'cache']));
  return createServer((request, response) => {
    const [name, tarball] = decodeURIComponent(request.url.slice(1)).split('/-/');
    const entries = LOCKED.filter((entry) => entry.name === name);
    const json = (status: number, body: object) =>
      response.writeHead(status, { 'Content-Type': 'application/json' }).end(JSON.stringify(body));

    if (entries.length === 0) return json(404, { error: `${name} is not in package-lock.json` });
    if (!tarball) {
      const versions = entries.map(({ integrity, ...entry }) => {
        const dist = { integrity, tarball: `http://${request.headers.host}/${name}/-/${entry.version}.tgz` };
        return [entry.version, { ...entry, dist }];
      });
      return json(200, { name, 'dist-tags': {}, versions: Object.fromEntries(versions) });
    }
    const file = cached(cache, entries.find(({ version }) => tarball === `${version}.tgz`).integrity);
    if (!existsSync(file)) return json(404, { error: `${name} is not in npm's cache: run npm ci` });
    return createReadStream(file).pipe(response);
  });
}
