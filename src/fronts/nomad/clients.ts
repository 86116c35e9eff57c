// The nomad CLI, Terraform and Pulumi all take NOMAD_ADDR and its TLS variables.
import { basename } from 'node:path';
import type { Endpoint } from '../../relay/endpoint.ts';
import { goProxyRule } from '../../relay/proxy-rules.ts';
import { bypassWarning, type Clients, variable } from '../clients.ts';

/**
 * NOMAD_ADDR as scheme, login, host and path. The CLI sends the login as Basic auth, and drops the path unless that
 * names a socket.
 */
const ADDRESS = /^(\w+:\/\/)(?:([^/]*)@)?([^/?#]*)(.*)/;

const OWN_ADDRESS = 'If a provider block sets address, remove it and set NOMAD_ADDR instead';
const OLDER_CLIENTS =
  'If the error was "unsupported protocol scheme", this client is too old for a unix socket: add ' +
  '--nomad-listen http://127.0.0.1:0, which lends your certificate to every user of this machine while the command runs';

export const nomadClients: Clients = {
  findTarget(env) {
    const text = variable(env, 'NOMAD_ADDR');
    if (!text) return { address: 'http://127.0.0.1:4646' };
    const [, scheme, , host, path] = ADDRESS.exec(text) ?? [];
    const place = scheme?.toLowerCase() === 'unix://' ? `${host}${path}` : host;
    const found = { address: scheme ? `${scheme}${place}` : text, source: 'NOMAD_ADDR' };
    if (scheme?.toLowerCase() !== 'https://') return found;
    const cert = variable(env, 'NOMAD_CLIENT_CERT');
    const key = variable(env, 'NOMAD_CLIENT_KEY');
    if (!cert !== !key) throw new Error('set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY together');
    const ca = variable(env, 'NOMAD_CACERT') ?? variable(env, 'NOMAD_CAPATH');
    const serverName = variable(env, 'NOMAD_TLS_SERVER_NAME');
    const skipVerify = /^(1|t|true)$/i.test(variable(env, 'NOMAD_SKIP_VERIFY') ?? '');
    return { ...found, tls: { ca, cert, key, serverName, skipVerify } };
  },
  proxyRule: goProxyRule,
  // The TLS variables stay for a call that names another agent: Nomad's client uses them only for https://.
  redirect({ program, args, env, listener, givenUpstream }) {
    const bypasses = isNomadCli(program) && args.some((arg) => /^--?address(=|$)/.test(arg));
    // The login stays inside the address, because NOMAD_HTTP_AUTH would go to every agent that the command names.
    const login = loginInAddress(env, givenUpstream);
    return {
      env: {
        NOMAD_ADDR: login ? listener.url.replace('://', () => `://${login}@`) : listener.url,
        // The CLI's links to the web UI would lead to a listener that is gone.
        NOMAD_CLI_SHOW_HINTS: env.NOMAD_CLI_SHOW_HINTS ?? 'false',
      },
      ifUnused: listener.transport === 'unix' ? `${OWN_ADDRESS}. ${OLDER_CLIENTS}` : OWN_ADDRESS,
      bypass: bypasses ? bypassWarning('-address', 'nomad') : undefined,
    };
  },
};

export function isNomadCli(program: string): boolean {
  return basename(program) === 'nomad';
}

/** The `user:password` in NOMAD_ADDR, still percent-encoded, unless a flag has named another agent as the upstream. */
export function loginInAddress(env: NodeJS.ProcessEnv, givenUpstream: Endpoint | undefined): string | undefined {
  const [, scheme, login, host] = ADDRESS.exec(variable(env, 'NOMAD_ADDR') ?? '') ?? [];
  return !givenUpstream || isSameAgent(`${scheme}${host}`, givenUpstream.url) ? login : undefined;
}

function isSameAgent(one: string, other: string): boolean {
  return URL.canParse(one) && new URL(one).host === new URL(other).host;
}
