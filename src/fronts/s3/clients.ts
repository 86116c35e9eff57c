// Terraform, OpenTofu and the AWS SDKs all take AWS_ENDPOINT_URL_S3.
import { goProxyRule } from '../../relay/proxy-rules.ts';
import { type Clients, type ClientTarget, variable } from '../clients.ts';

/** In the order in which Terraform's s3 backend tries them. */
const ENDPOINT_VARIABLES = ['AWS_ENDPOINT_URL_S3', 'AWS_S3_ENDPOINT', 'AWS_ENDPOINT_URL'] as const;

export const s3Clients: Clients = {
  findTarget(env) {
    const source = ENDPOINT_VARIABLES.find((name) => variable(env, name));
    const address = source && variable(env, source);
    if (!address) throw new Error("name Swift's S3 API with --s3-upstream URL, or set AWS_ENDPOINT_URL_S3");
    return { address, source, tls: tlsOf(env, address) };
  },
  // The SDKs trust the bundle at whatever address they are given.
  tlsForGiven: (env, given) => tlsOf(env, given.url),
  proxyRule: goProxyRule,
  variables: [...ENDPOINT_VARIABLES, 'AWS_CA_BUNDLE'],
  backend: 's3',
  // At a numeric address, OpenTofu and the SDKs put the bucket in the path by themselves. Terraform must be told to.
  redirect: ({ listener }) => ({ env: { AWS_ENDPOINT_URL_S3: listener.url, AWS_S3_ENDPOINT: undefined } }),
};

function tlsOf(env: NodeJS.ProcessEnv, address: string): ClientTarget['tls'] {
  const ca = variable(env, 'AWS_CA_BUNDLE');
  return ca && /^https:/i.test(address) ? { ca } : undefined;
}
