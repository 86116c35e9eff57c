// A @grpc/grpc-js channel that reaches an upstream as the relay does. Imported only when a call needs it.
import { checkServerIdentity, createSecureContext } from 'node:tls';
import { Client, connectivityState, credentials, Metadata as GrpcMetadata } from '@grpc/grpc-js';
import { authorityOf } from '../endpoint.ts';
import { clientContext } from '../tls.ts';
import type { DialOptions, Upstream } from '../upstream.ts';
import { MAX_REPLY_BYTES } from './frames.ts';
import type { Metadata } from './message.ts';

export function openChannel({ endpoint, secure, tls, skipVerify, proxy }: Upstream, dial: DialOptions): Client {
  const isUnix = endpoint.transport === 'unix';
  const host = isUnix ? 'localhost' : endpoint.host;
  const check = dial.tls?.checkServerIdentity ?? checkServerIdentity;
  const verify = {
    rejectUnauthorized: dial.tls?.rejectUnauthorized ?? !skipVerify,
    checkServerIdentity: (_name: string, certificate: Parameters<typeof check>[1]) => check(host, certificate),
  };
  let security = credentials.createInsecure();
  if (secure || dial.forceTls) {
    const context = tls || verify.rejectUnauthorized ? clientContext(tls?.()) : createSecureContext();
    security = credentials.createFromSecureContext(context, verify);
  }
  const authority = endpoint.url.replace(/^\w+:\/\//, '');
  const target = isUnix ? `unix:${endpoint.path}` : `dns:${authority}`;
  return new Client(proxy ? `dns:${authorityOf(proxy.endpoint)}` : target, security, {
    // grpc-js would pick a proxy by other rules than Go's. These are the options that it sets once it has picked one.
    ...(proxy && { 'grpc.http_connect_target': target, 'grpc.default_authority': authority }),
    ...(proxy?.login && { 'grpc.http_connect_creds': proxy.login }),
    // Otherwise a call that met a closing connection is sent again, unasked.
    'grpc.enable_retries': 0,
    'grpc.service_config_disable_resolution': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_channelz': 0,
    // A new channel must not inherit the back-off of the one that it replaces.
    'grpc.use_local_subchannel_pool': 1,
    'grpc.max_receive_message_length': MAX_REPLY_BYTES,
    // An IP address is not a valid name for TLS to ask for. `verify` still checks the real one.
    ...(/^[\d.]+$|:/.test(host) && { 'grpc.ssl_target_name_override': 'localhost' }),
  });
}

/** Such a channel fails every call until its back-off ends, even if the upstream is back. */
export function isBackingOff(client: Client): boolean {
  return client.getChannel().getConnectivityState(false) === connectivityState.TRANSIENT_FAILURE;
}

/** Metadata.fromHttp2Headers would log a value that it refuses, and that may be a token. */
export function toGrpcMetadata(metadata: Metadata): GrpcMetadata {
  const converted = new GrpcMetadata();
  for (const [name, values = []] of Object.entries(metadata)) {
    const isBinary = name.endsWith('-bin');
    for (const value of [values].flat().flatMap((text) => (isBinary ? text.split(',') : text)))
      converted.add(name, isBinary ? Buffer.from(value, 'base64') : value);
  }
  return converted;
}
