// A mock registry on a daemon's loopback. It has every image, and is as slow to look one up as a distant real one.
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Daemon } from './dockerd.ts';

const MANIFEST = 'application/vnd.docker.distribution.manifest.v2+json';
const digest = (text: string) => `sha256:${createHash('sha256').update(text).digest('hex')}`;

export async function startRegistry(daemon: Daemon, { delayMs = 300 } = {}) {
  const config = JSON.stringify({ os: 'linux', architecture: process.arch === 'x64' ? 'amd64' : process.arch });
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: MANIFEST,
    config: {
      mediaType: 'application/vnd.docker.container.image.v1+json',
      size: config.length,
      digest: digest(config),
    },
    layers: [],
  });

  const registry = {
    /** host:port, as it starts an image's name. */
    address: '',
    lookups: 0,
    /** A lookup is not answered until this has settled, so a test can act between a CLI's read and its write. */
    onLookup: (_repository: string): unknown => undefined,
  };

  const server = createServer((request, response) => {
    const [, repository, kind, reference] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(request.url) ?? [];
    const body = kind === 'manifests' ? manifest : kind === 'blobs' ? config : '{}';
    const answer = () => {
      const type = kind === 'manifests' ? MANIFEST : 'application/json';
      response.writeHead(200, {
        'Content-Type': type,
        'Content-Length': body.length,
        'Docker-Content-Digest': digest(body),
      });
      response.end(body);
    };
    if (kind !== 'manifests' || reference.startsWith('sha256:')) return answer();
    registry.lookups++;
    void Promise.all([sleep(delayMs), registry.onLookup(repository)]).then(answer);
  });
  registry.address = `127.0.0.1:${await daemon.listenInside(server)}`;
  return registry;
}
