// A tap sits between a sidecar and its upstream. It is the witness of what the sidecar sent, and it breaks the wire.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { closeLater, freePort, tempDir } from '../../lab/index.ts';
import type { Interval, Send } from '../model/history.ts';
import { WRITE_TIMEOUT_MS } from '../stands/stand.ts';
import { WRITE_ID } from '../traffic/clients.ts';
import type { Dialect } from '../traffic/dialect.ts';
import { type Answer, grpcStatus, transport } from '../traffic/transport.ts';
import { type Exchange, tapServer } from './servers.ts';

export interface Witness {
  sent(send: Send): void;
  outage(interval: Interval): void;
}

/** Each may take its time. `send` is there if the call is a write. */
export interface Hooks {
  /** Runs before a call goes upstream. */
  before?: (send?: Send) => unknown;
  /** Runs while it is there. */
  during?: (send?: Send) => unknown;
  /** Runs once the upstream has answered. `lose` keeps the reply from the sidecar. */
  after?: (send?: Send) => unknown;
}

export async function startTap(dialect: Dialect, upstream: string, witness: Witness) {
  const forward = transport(dialect.protocol, upstream);
  const failed = (answer: Answer) =>
    dialect.protocol === 'http' ? answer.status >= 500 : grpcStatus(answer).code !== 0;

  async function handle({ call, abandoned, reply, cut }: Exchange) {
    const start = performance.now();
    const [, object, by] = /object=(.*),write=(\w+)/.exec(call.headers.baggage) ?? [];
    let send: Send;
    if (dialect.isWrite(call)) {
      const carries = [...new Set(call.body.toString('latin1').match(WRITE_ID))];
      send = { object, by, carries, start, end: Number.POSITIVE_INFINITY, answered: 'unknown', heard: 'unknown' };
      witness.sent(send);
    }
    tap.inFlight++;
    await tap.hooks.before?.(send);
    const [answer] = await Promise.all([
      forward(call, 4 * WRITE_TIMEOUT_MS).catch(() => undefined),
      tap.hooks.during?.(send),
    ]);
    const end = performance.now();
    if (send) {
      const overran = abandoned() && end - start > WRITE_TIMEOUT_MS / 2;
      Object.assign(send, { end, overran, answered: answer ? dialect.verdict(answer) : 'unknown' });
    }
    const delivered = (await tap.hooks.after?.(send)) !== 'lose' && answer && !abandoned();
    if (delivered) reply(answer);
    else cut();
    if (send && delivered) send.heard = send.answered;
    if (!send && (!delivered || failed(answer))) witness.outage({ start, end: performance.now() });
    tap.inFlight--;
  }

  const server = await tapServer(dialect.protocol, upstream, handle);
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  closeLater(server);
  const isUnix = upstream.startsWith('unix:');
  const [path, port] = isUnix ? [join(tempDir(), 'tap.sock')] : [undefined, await freePort()];
  await once(server.listen(isUnix ? { path } : { port, host: '127.0.0.1' }), 'listening');

  const tap = {
    url: isUnix ? `unix://${path}` : `http://127.0.0.1:${port}`,
    hooks: {} as Hooks,
    inFlight: 0,
    /** Drops every connection. A read that the sidecar starts before it notices never gets here. */
    reset() {
      witness.outage({ start: performance.now(), end: performance.now() + 250 });
      for (const socket of sockets) socket.destroy();
    },
  };
  return tap;
}
