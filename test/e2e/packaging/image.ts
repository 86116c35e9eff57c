// Builds deploy/Dockerfile on a lab daemon. No image registry is in reach, so the base is made of this machine's files.
import { cpSync, mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Daemon, docker, must, ROOT, tempDir } from '../../lab/index.ts';
import { onPath } from '../../lab/programs.ts';
import { npmRegistry } from '../../lab/npm-registry.ts';

export const BASE = 'node:lab';
export const IMAGE = 'specgate:lab';

/** The lab's busybox, with Node, its libraries and npm where the official image has them. */
async function importBase(daemon: Daemon, registry: string) {
  const root = tempDir();
  const copy = (from: string, to: string) => cpSync(realpathSync(from), join(root, to), { recursive: true });
  await must('tar', ['-C', root, '-xf', join(daemon.dir, 'image.tar')]);
  copy(process.execPath, 'usr/local/bin/node');
  const libraries = (await must('ldd', [process.execPath])).match(/\/\S+/g);
  for (const library of libraries) copy(library, library);
  copy(dirname(dirname(realpathSync(onPath('npm')))), 'usr/local/lib/node_modules/npm');
  symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  for (const folder of ['usr/bin', 'tmp']) mkdirSync(join(root, folder), { recursive: true });
  symlinkSync('/bin/busybox', join(root, 'usr/bin/env'));

  const tar = join(tempDir(), 'base.tar');
  await must('tar', ['-C', root, '--mode=a+rX', '-cf', tar, '.']);
  const settings = [
    'PATH=/usr/local/bin:/usr/bin:/bin',
    `LD_LIBRARY_PATH=${[...new Set(libraries.map(dirname))].join(':')}`,
    `npm_config_registry=${registry}`,
    'npm_config_audit=false',
    'npm_config_update_notifier=false',
  ];
  await docker(daemon.host).must(['import', '--change', `ENV ${settings.join(' ')}`, tar, BASE]);
}

export async function buildImage(daemon: Daemon) {
  await importBase(daemon, `http://127.0.0.1:${await daemon.listenInside(await npmRegistry())}`);
  const args = ['--network', 'host', '--build-arg', `BASE=${BASE}`, '-f', 'deploy/Dockerfile', '-t', IMAGE, '.'];
  // This CLI reaches BuildKit without a plugin.
  await docker(daemon.host, 'docker-20').must(['build', ...args], { cwd: ROOT, env: { DOCKER_BUILDKIT: '1' } });
}
