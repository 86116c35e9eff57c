// The S3 front's flags and clients, and how to load it.
import { path } from '../../settings/parsers.ts';
import type { Setting } from '../../settings/setting.ts';
import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { s3Clients } from './clients.ts';

const SCHEMES = ['http', 'https'];

const CREDENTIALS_FILE = {
  flag: 's3-credentials-file',
  placeholder: 'FILE',
  parse: path,
  fallbackHelp: 'AWS_ACCESS_KEY_ID and your profiles',
  help: "the callers' S3 keys, in the format of ~/.aws/credentials",
} as const satisfies Setting<string>;

const DOMAIN = {
  flag: 's3-domain',
  placeholder: 'NAME',
  repeatable: true,
  parse: domain,
  help: "the listener's DNS name, for callers that put the bucket before it; repeatable; localhost always counts",
} as const satisfies Setting<string>;

export const s3: FrontDefinition = {
  name: 's3',
  cluster: 'Swift',
  listen: listenSettings('s3', {
    schemes: SCHEMES,
    example: 'http://127.0.0.1:8333',
    help: 'where S3 clients connect',
  }),
  upstream: upstreamSettings('s3', { schemes: SCHEMES, example: 'https://s3.example.com', help: "Swift's S3 API" }),
  clients: s3Clients,
  settings: [CREDENTIALS_FILE, DOMAIN],
  configure(values) {
    const options = {
      keys: { file: values.get(CREDENTIALS_FILE), env: values.env },
      domains: [...values.all(DOMAIN), 'localhost'],
    };
    return async (context) => (await import('./front.ts')).createS3Front(context, options);
  },
};

function domain(text: string): string {
  const name = /^(?:\*?\.)?([\w-]+(?:\.[\w-]+)*)\.?$/.exec(text.toLowerCase())?.[1];
  if (name === undefined) throw new Error('type a DNS name with no scheme or port, such as s3.internal');
  return name;
}
