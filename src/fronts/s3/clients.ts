// Terraform, OpenTofu and the AWS SDKs all take AWS_ENDPOINT_URL_S3.
import { type Clients, variable } from '../clients.ts';

/** In the order in which Terraform's s3 backend tries them. */
const ENDPOINT_VARIABLES = ['AWS_ENDPOINT_URL_S3', 'AWS_S3_ENDPOINT', 'AWS_ENDPOINT_URL'];

export const s3Clients: Clients = {
  findTarget(env) {
    const source = ENDPOINT_VARIABLES.find((name) => variable(env, name));
    const address = source && variable(env, source);
    if (!address) throw new Error("name Swift's S3 API with --s3-upstream URL, or set AWS_ENDPOINT_URL_S3");
    const ca = variable(env, 'AWS_CA_BUNDLE');
    return { address, source, tls: ca && /^https:/i.test(address) ? { ca } : undefined };
  },
  // At a numeric address, OpenTofu and the SDKs put the bucket in the path by themselves. Terraform must be told to.
  redirect: ({ listener }) => ({ env: { AWS_ENDPOINT_URL_S3: listener.url, AWS_S3_ENDPOINT: undefined } }),
};
