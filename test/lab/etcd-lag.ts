// A relay in front of a member's peer port that delays Raft's messages, and nothing else that peers ask of each other.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { closeLater } from './basics.ts';

export interface Lags {
  /** The delay on the way to the member behind this relay. */
  own(): number;
  /** The delay on the way to the member with this hexadecimal id. */
  of(id: string): number;
}

/** Keeps the order of the bytes, also when the delay changes. */
function delay(from: Socket, to: Socket, lagMs: () => number) {
  let queue = Promise.resolve();
  const later = (step: () => unknown) => {
    const due = Date.now() + lagMs();
    queue = queue.then(async () => {
      if (due > Date.now()) await sleep(due - Date.now(), undefined, { ref: false });
      step();
    });
  };
  from.on('data', (chunk) => later(() => to.write(chunk)));
  from.on('error', () => {}).on('close', () => later(() => to.end(() => to.destroy())));
}

export async function startLagRelay(port: number, peerPort: number, lags: Lags) {
  const server = createServer({ noDelay: true }, (caller) => {
    const member = connect({ port: peerPort, host: '127.0.0.1', noDelay: true });
    let head = '';
    caller.once('data', (chunk) => (head = chunk.toString('latin1')));
    const isRaft = () => /^\w+ \/raft(\/stream| )/.test(head);
    // A member receives on a stream that it opens itself, so replies are on their way to the caller.
    delay(caller, member, () => (isRaft() ? lags.own() : 0));
    delay(member, caller, () => (isRaft() ? lags.of(/X-Server-From: (\w+)/i.exec(head)?.[1]) : 0));
  });
  closeLater(server);
  await once(server.listen(port, '127.0.0.1'), 'listening');
}
