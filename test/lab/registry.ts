// A mock registry on a daemon's loopback. Every name and tag in it is the lab's image, and looking one up is as slow
// as at a distant real registry.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Daemon } from './dockerd.ts';

function blob(type: string, content: Buffer | object) {
  const body = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
  const digest = `sha256:${createHash('sha256').update(body).digest('hex')}`;
  return { body, descriptor: { mediaType: `application/vnd.docker.${type}`, size: body.length, digest } };
}

export async function startRegistry(daemon: Daemon, { delayMs = 300 } = {}) {
  const layer = blob('image.rootfs.diff.tar.gzip', readFileSync(join(daemon.dir, 'image.tar')));
  const config = blob('container.image.v1+json', {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    rootfs: { type: 'layers', diff_ids: [layer.descriptor.digest] },
  });
  const manifest = blob('distribution.manifest.v2+json', {
    schemaVersion: 2,
    mediaType: 'application/vnd.docker.distribution.manifest.v2+json',
    config: config.descriptor,
    layers: [layer.descriptor],
  });

  const registry = {
    /** host:port, as it starts an image's name. */
    address: '',
    /** An image that the daemon has pulled, so tasks can run it under any tag. */
    image: '',
    /** A lookup is not answered until this has settled, so a test can act between a CLI's read and its write. */
    onLookup: (_repository: string): unknown => undefined,
  };

  const server = createServer((request, response) => {
    const [, repository, reference] = /^\/v2\/(.+)\/(?:manifests|blobs)\/(.+)$/.exec(request.url) ?? [];
    const byDigest = [layer, config, manifest].find((each) => each.descriptor.digest === reference);
    const { body, descriptor } = byDigest ?? manifest;
    const headers = {
      'Content-Type': descriptor.mediaType,
      'Content-Length': body.length,
      'Docker-Content-Digest': descriptor.digest,
    };
    const delays = reference && !byDigest ? [sleep(delayMs), registry.onLookup(repository)] : [];
    void Promise.all(delays).then(() => response.writeHead(200, headers).end(body));
  });
  registry.address = `127.0.0.1:${await daemon.listenInside(server)}`;
  registry.image = `${registry.address}/app`;
  await daemon.api.ok('POST', `/images/create?fromImage=${registry.image}&tag=${manifest.descriptor.digest}`);
  return registry;
}

export type Registry = Awaited<ReturnType<typeof startRegistry>>;
