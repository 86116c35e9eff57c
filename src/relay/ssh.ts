// A connection that runs over the user's own ssh, with its keys, agent and config, to a command on the other machine.
import { spawn } from 'node:child_process';
import { Duplex } from 'node:stream';
import type { SshEndpoint } from './endpoint.ts';

const MAX_COMPLAINT_CHARS = 300;

/** `command` joins its stdin and stdout to the upstream. Each word reaches the remote shell as text. */
export function dialSsh({ user, host, port }: SshEndpoint, command: readonly string[]): Duplex {
  const remote = command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  const login = [...(user ? ['-l', user] : []), ...(port ? ['-p', String(port)] : [])];
  const child = spawn('ssh', [...login, '-o', 'ConnectTimeout=30', '-T', '--', host, remote]);
  const { stdin, stdout, stderr } = child;
  let heard = false;
  let complaint = '';
  const connection = new Duplex({
    read: () => void stdout.resume(),
    // A failed write means that ssh has gone, and its exit says why.
    write: (chunk: Buffer, _encoding, done) => void stdin.write(chunk, () => done()),
    final: (done) => void stdin.end(() => done()),
    destroy(error, done) {
      child.kill();
      stdout.destroy();
      done(error);
    },
  });
  stdin.on('error', () => undefined);
  stderr.setEncoding('utf8').on('data', (text: string) => (complaint = (complaint + text).slice(-MAX_COMPLAINT_CHARS)));
  stdout.on('data', (chunk: Buffer) => {
    heard = true;
    if (!connection.push(chunk)) stdout.pause();
  });
  child.on('error', (error) => connection.destroy(Object.assign(new Error(error.message), { syscall: 'connect' })));
  child.on('close', (code) => {
    // Only an end that is known to be clean may pass for the end of a reply.
    if (code !== 0 && !heard) connection.destroy(new Error(complaint.trim().split('\n').at(-1) || 'ssh ended'));
    else if (code !== 0) connection.destroy(new Error('ssh ended'));
    else connection.once('end', () => connection.destroy()).push(null);
  });
  // Node's Agent calls these methods of net.Socket on a connection that it keeps. None has a meaning here.
  const nothing = (): Duplex => connection;
  return Object.assign(connection, { setKeepAlive: nothing, setTimeout: nothing, ref: nothing, unref: nothing });
}
