// The Nomad front's settings.
import { readFileSync } from 'node:fs';
import { variable } from '../clients/clients.ts';
import { nomadClients } from '../clients/nomad.ts';
import { count, oneOf, onOff, path } from '../parsers.ts';
import { type Setting, UsageError } from '../setting.ts';
import { type FrontEntry, side } from './entry.ts';

const SCHEMES = ['http', 'https', 'unix'];

const NOMAD = {
  index: {
    flag: 'nomad-index',
    placeholder: 'live|authored',
    fallback: 'live',
    parse: oneOf(['live', 'authored']),
    help: 'the index that jobs show; authored ignores rollbacks and autoscaled counts, for Terraform and Pulumi',
  },
  shared: {
    flag: 'nomad-shared',
    parse: onOff,
    help: 'act as one with other sidecars, through locks and notes in Nomad Variables',
  },
  tokenFile: {
    flag: 'nomad-token-file',
    placeholder: 'FILE',
    parse: path,
    help: "the sidecar's own ACL token, used for those variables alone",
  },
  maxConnections: {
    flag: 'nomad-max-connections',
    placeholder: 'N',
    parse: count,
    help: "Nomad's limits.http_max_conns_per_client, which is taken to be 100",
  },
} as const satisfies Record<string, Setting<unknown>>;

export const nomad: FrontEntry = {
  name: 'nomad',
  listen: side('nomad-listen', SCHEMES, 'http://127.0.0.1:4747', 'where Nomad clients connect'),
  upstream: side('nomad-upstream', SCHEMES, 'http://127.0.0.1:4646', 'the Nomad agent'),
  clients: nomadClients,
  settings: Object.values(NOMAD),
  configure(values) {
    const tokenFile = values.get(NOMAD.tokenFile);
    const options = {
      index: values.get(NOMAD.index),
      shared: values.get(NOMAD.shared) ?? false,
      token: tokenFile === undefined ? undefined : watchToken(tokenFile),
      maxConnections: values.get(NOMAD.maxConnections),
      user: { token: variable(values.env, 'NOMAD_TOKEN'), namespace: variable(values.env, 'NOMAD_NAMESPACE') },
    };
    return async (context) => (await import('../../fronts/nomad/front.ts')).createNomadFront(context, options);
  },
};

/** Reads the file at each use, since tokens are rotated. In the middle of a rotation the last good one stays. */
function watchToken(file: string): () => string {
  const read = (): string => {
    const token = readFileSync(file, 'utf8').trim();
    if (!/^[!-~]+$/.test(token)) throw new Error("it must hold a token's Secret ID and nothing else");
    return token;
  };
  let token: string;
  try {
    token = read();
  } catch (error) {
    throw new UsageError(`--${NOMAD.tokenFile.flag} cannot be used: ${(error as Error).message}`);
  }
  return () => {
    try {
      return (token = read());
    } catch {
      return token;
    }
  };
}
