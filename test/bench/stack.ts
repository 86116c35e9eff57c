// A stack of like services, each of which changes with every release.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { IMAGE, program, tempDir, unique } from '../lab/index.ts';

/** Each call of `next` writes a new release, and gives the command that deploys it. `fields` replace the service's own. */
export function stackOf(count: number, resolveImage = 'never') {
  const [name, file] = [unique('shop'), join(tempDir(), 'stack.yml')];
  let releases = 0;
  function next(fields: object = {}) {
    const service = {
      image: IMAGE,
      command: ['sleep', '86400'],
      environment: { RELEASE: String(++releases) },
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: { replicas: 0 },
      ...fields,
    };
    const services = Object.fromEntries(Array.from({ length: count }, (_, i) => [`s${i}`, service]));
    writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
    return [program('docker-29'), 'stack', 'deploy', '--detach', `--resolve-image=${resolveImage}`, '-c', file, name];
  }
  return { name, next };
}
