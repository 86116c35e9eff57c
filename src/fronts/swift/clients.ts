// Terraform's swift backend and the OpenStack CLIs all take OS_AUTH_URL and its TLS variables.
import { goProxyRule } from '../../relay/proxy-rules.ts';
import { type Clients, type ClientTarget, variable } from '../clients.ts';
import { authPathOf, parseAuthUrl } from './auth-url.ts';

export const swiftClients: Clients = {
  findTarget(env) {
    const address = variable(env, 'OS_AUTH_URL');
    if (!address) throw new Error('give --swift-upstream the auth URL, or set OS_AUTH_URL');
    return { address, source: 'OS_AUTH_URL', tls: /^https:/i.test(address) ? tlsOf(env) : undefined };
  },
  // The usual call is `--swift-upstream "$OS_AUTH_URL"`, which must not lose the variables that go with that address.
  tlsForGiven(env, given) {
    const address = variable(env, 'OS_AUTH_URL') ?? given.url;
    const isSame = URL.canParse(address) && new URL(address).origin === new URL(given.url).origin;
    return isSame && given.url.startsWith('https:') ? tlsOf(env) : undefined;
  },
  proxyRule: goProxyRule,
  variables: ['OS_AUTH_URL', 'OS_CACERT', 'OS_CERT', 'OS_KEY', 'OS_INSECURE'],
  backend: 'swift',
  redirect({ env, listener, givenUpstream }) {
    const upstream = givenUpstream ?? parseAuthUrl(variable(env, 'OS_AUTH_URL') ?? '');
    return { env: { OS_AUTH_URL: `${listener.url}${authPathOf(upstream)}` } };
  },
};

function tlsOf(env: NodeJS.ProcessEnv): ClientTarget['tls'] {
  const cert = variable(env, 'OS_CERT');
  const key = variable(env, 'OS_KEY');
  if (!cert !== !key) throw new Error('set OS_CERT and OS_KEY together');
  return { ca: variable(env, 'OS_CACERT'), cert, key, skipVerify: isOn(env, 'OS_INSECURE') };
}

export function isOn(env: NodeJS.ProcessEnv, name: string): boolean {
  return /^(1|t|true)$/i.test(variable(env, name) ?? '');
}
