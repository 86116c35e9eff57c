// The nomad CLI, Terraform and Pulumi all take NOMAD_ADDR and its TLS variables.
import { unescape as decode } from 'node:querystring';
import { type Clients, unset, variable } from './clients.ts';

const TLS_VARIABLES = ['CACERT', 'CAPATH', 'CLIENT_CERT', 'CLIENT_KEY', 'TLS_SERVER_NAME', 'SKIP_VERIFY'] as const;
/** The CLI sends the user and password as Basic auth, and drops the path. */
const WEB_ADDRESS = /^(https?:\/\/)(?:([^/]*)@)?([^/?#]*)/i;

export const nomadClients: Clients = {
  usual: true,
  find(env) {
    const text = variable(env, 'NOMAD_ADDR');
    if (!text) return { address: 'http://127.0.0.1:4646' };
    const [, scheme, , host] = WEB_ADDRESS.exec(text) ?? [];
    const found = { address: scheme ? `${scheme}${host}` : text, source: 'NOMAD_ADDR' };
    if (scheme?.toLowerCase() !== 'https://') return found;
    const [file, folder, cert, key, serverName, skip] = TLS_VARIABLES.map((name) => variable(env, `NOMAD_${name}`));
    if (!cert !== !key) throw new Error('set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY together');
    return {
      ...found,
      tls: { ca: file ?? folder, cert, key, serverName, skipVerify: /^(1|t|true)$/i.test(skip ?? '') },
    };
  },
  point(listener, env) {
    const login = WEB_ADDRESS.exec(variable(env, 'NOMAD_ADDR') ?? '')?.[2];
    return {
      ...unset(TLS_VARIABLES.map((name) => `NOMAD_${name}`)),
      ...(login && { NOMAD_HTTP_AUTH: decode(login) }),
      NOMAD_ADDR: listener.url,
      // The CLI's links to the web UI would lead to a listener that is gone.
      NOMAD_CLI_SHOW_HINTS: env.NOMAD_CLI_SHOW_HINTS ?? 'false',
    };
  },
  bypass: (program, args) =>
    program === 'nomad' && args.some((arg) => /^--?address(=|$)/.test(arg)) ? '-address' : undefined,
};
