// Who sent a request. The server span's context carries it, so a front need not hand it on.
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { type Context, createContextKey } from '@opentelemetry/api';
import type { ChangeRecord } from './record.ts';
import { shown } from './truncate.ts';

const SENDER = createContextKey('specgate.sender');
export const MAX_ACTOR_LENGTH = 128;
const LOOPBACK = /^(::1|(::ffff:)?127\..*)$/;

/** A request's connection, and its header values with one character for each byte. */
export interface Sender {
  readonly socket: Socket;
  readonly address: string | undefined;
  readonly userAgent: string | undefined;
  readonly actor: string | undefined;
}

export type Author = Pick<ChangeRecord, 'caller' | 'actor'>;

export function withSender(context: Context, sender: Sender): Context {
  return context.setValue(SENDER, sender);
}

/** `defaultActor` is the claim of a request that makes none. */
export function authorOf(context: Context, defaultActor: string | undefined): Author {
  const sender = context.getValue(SENDER) as Sender | undefined;
  const claimed = sender?.actor ? Buffer.from(sender.actor, 'latin1').toString() : defaultActor;
  return {
    caller: {
      certificate: sender && certificateName(sender.socket),
      address: sender?.address,
      userAgent: shown(sender?.userAgent),
    },
    actor: shown(claimed, MAX_ACTOR_LENGTH),
  };
}

/** For a sentence. A claim never hides what is known, and an address on this machine names nobody. */
export function authorName({ actor, caller: { certificate, token, address } }: Author): string | undefined {
  const known = token ? `token "${token}"` : certificate && `certificate "${certificate}"`;
  if (actor && known) return `${actor} with ${known}`;
  return actor ?? known ?? (isLoopback(address) ? undefined : address);
}

export function isLoopback(address: string | undefined): boolean {
  return address !== undefined && LOOPBACK.test(address);
}

/** Reading a certificate is slow, and a connection keeps the same one. */
const certificateNames = new WeakMap<Socket, string | undefined>();

function certificateName(socket: Socket): string | undefined {
  if (!(socket instanceof TLSSocket) || !socket.authorized) return undefined;
  if (!certificateNames.has(socket)) {
    const certificate = socket.getPeerX509Certificate();
    certificateNames.set(socket, shown(certificate?.subject?.replaceAll('\n', ', ') ?? certificate?.subjectAltName));
  }
  return certificateNames.get(socket);
}
