// A tap sits between a sidecar and its upstream. It records what the sidecar sent, and it breaks the wire.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { closeLater, freePort, tempDir } from '../index.ts';
import type { FailedRead, Interval, LockEvent, Send } from './history.ts';
import { WRITE_TIMEOUT_MS } from './cluster.ts';
import type { TappedApi } from '../client-drivers/client-driver.ts';
import { type Answer, type Call, grpcStatus, transport } from '../client-drivers/transport.ts';
import { type Exchange, tapServer } from './tap-servers.ts';

export interface Recorder {
  readonly member: number;
  /** `carries` is for the recorder to fill in, since only it knows where a body holds the fields. */
  sent(send: Send, call: Call, front: string): void;
  readFailed(read: FailedRead): void;
  reset(interval: Interval): void;
  locked(lock: string, event: LockEvent): void;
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

export async function startTap(driver: TappedApi, upstream: string, recorder: Recorder) {
  const forward = transport(driver.protocol, upstream);
  const failed = (answer: Answer) =>
    driver.protocol === 'http' ? answer.status >= 500 : grpcStatus(answer).code !== 0;
  const errorIn = (answer: Answer) =>
    driver.protocol === 'http' ? `${answer.status} ${answer.body.toString().trim()}` : grpcStatus(answer).text;

  const { member } = recorder;
  const awaitingAnswer = new Set<Send>();

  async function handle({ call, abandoned, reply, cut }: Exchange) {
    const start = performance.now();
    // A side read has its caller's headers, so it too names the write that it serves.
    const [, object, by] = /object=(.*),write=(\w+)/.exec(call.headers.baggage) ?? [];
    let send: Send;
    if (driver.isWrite(call)) {
      send = { object, member, by, carries: [], start, end: Infinity, answered: 'unknown', heard: 'unknown' };
      recorder.sent(send, call, driver.front);
      awaitingAnswer.add(send);
    }
    const lock = driver.locks?.recognise(call);
    if (lock?.action === 'release') recorder.locked(lock.name, { member, action: 'released', at: start });
    tap.inFlight++;
    await tap.hooks.before?.(send);
    const [answer] = await Promise.all([
      forward(call, 4 * WRITE_TIMEOUT_MS).catch(() => undefined),
      tap.hooks.during?.(send),
    ]);
    const end = performance.now();
    if (lock?.action === 'acquire' && answer?.status === 200) {
      recorder.locked(lock.name, { member, action: 'granted', at: end });
    }
    if (send) {
      awaitingAnswer.delete(send);
      Object.assign(send, { end, answered: answer ? driver.verdict(answer) : 'unknown' });
      if (!answer && !abandoned()) send.orphaned ??= { cause: 'connection cut', at: end };
    }
    const delivered = (await tap.hooks.after?.(send)) !== 'lose' && answer && !abandoned();
    if (delivered) reply(answer);
    else cut();
    if (send && delivered) send.heard = send.answered;
    if (!send && by && (!delivered || failed(answer))) {
      const how = !answer ? 'no answer' : delivered ? errorIn(answer) : 'the sidecar had gone';
      recorder.readFailed({ object, by, start, end: performance.now(), what: `${call.path.split('?')[0]}: ${how}` });
    }
    tap.inFlight--;
  }

  const server = await tapServer(driver.protocol, upstream, handle);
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
    /** Records that a fault has parted the sidecar from the writes that it is waiting for. */
    orphan(cause: Send['orphaned']['cause']) {
      for (const send of awaitingAnswer) send.orphaned ??= { cause, at: performance.now() };
    },
    /** Drops every connection. A read that the sidecar starts before it notices never gets here. */
    reset() {
      recorder.reset({ start: performance.now(), end: performance.now() + 250 });
      tap.orphan('connection cut');
      for (const socket of sockets) socket.destroy();
    },
  };
  return tap;
}
