// A real sshd on loopback, and an `ssh` that trusts it and holds its key.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { freePort, tempDir } from './basics.ts';
import { defer } from './cleanup.ts';
import { must, start } from './process.ts';
import { program } from './programs.ts';

/** Logins get `remote` as their environment, and the docker CLI on their PATH. */
export async function startSshd(remote: Record<string, string>) {
  const dir = tempDir();
  const file = (name: string, lines: string[], mode = 0o600) => {
    writeFileSync(join(dir, name), `${lines.join('\n')}\n`, { mode });
    return join(dir, name);
  };
  const port = await freePort();
  for (const name of ['host', 'user'])
    await must(program('ssh-keygen'), ['-qt', 'ed25519', '-N', '', '-f', join(dir, name)]);
  for (const name of ['near', 'far']) mkdirSync(join(dir, name));
  file('far/docker', ['#!/bin/sh', `exec '${program('docker')}' "$@"`], 0o755);
  symlinkSync('/bin/sh', join(dir, 'far/sh'));

  const variables = Object.entries({ PATH: join(dir, 'far'), ...remote }).map((pair) => pair.join('='));
  const server = file('sshd_config', [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${dir}/host`,
    `AuthorizedKeysFile ${dir}/user.pub`,
    `SetEnv ${variables.join(' ')}`,
    'StrictModes no',
    'PidFile none',
  ]);
  // Its own accounts: sshd needs one to drop to, and root's real home could run anything at login.
  const accounts = file('passwd', [`root:*:0:0::${dir}:/bin/sh`, 'sshd:*:65534:65534::/:/bin/false'], 0o644);
  const script = 'mount --bind "$0" /etc/passwd && mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"';
  const unshare = ['--mount', '--pid', '--fork', '--kill-child', 'sh', '-c', script, accounts];
  const sshd = start('unshare', [...unshare, program('sshd'), '-De', '-f', server], { name: 'sshd', kept: true });
  defer(() => sshd.stop('SIGKILL'));
  await sshd.until('sshd to listen', () => sshd.stderr.includes('Server listening'));

  const known = file('known_hosts', [`[127.0.0.1]:${port} ${readFileSync(join(dir, 'host.pub'), 'utf8')}`]);
  const client = file('ssh_config', [`IdentityFile ${dir}/user`, `UserKnownHostsFile ${known}`, 'BatchMode yes']);
  file('near/ssh', ['#!/bin/sh', `exec '${program('ssh')}' -F ${client} "$@"`], 0o755);
  return { url: `ssh://root@127.0.0.1:${port}`, PATH: [join(dir, 'near'), process.env.PATH].join(delimiter) };
}
