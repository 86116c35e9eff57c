// The Swift front's flags and clients, and how to load it.
import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { EXAMPLE, parseAuthUrl, SCHEMES } from './auth-url.ts';
import { swiftClients } from './clients.ts';

const listen = listenSettings('swift', {
  schemes: SCHEMES,
  example: 'http://127.0.0.1:5050',
  help: "where Terraform's swift backend connects",
});
const upstream = upstreamSettings('swift', {
  schemes: SCHEMES,
  example: EXAMPLE,
  help: "Swift's auth URL, as in OS_AUTH_URL",
});

export const swift: FrontDefinition = {
  name: 'swift',
  cluster: 'Swift',
  autoStart: 'provisioner',
  listen,
  upstream: { ...upstream, address: { ...upstream.address, parse: parseAuthUrl } },
  clients: swiftClients,
  settings: [],
  configure(values) {
    const options = { listenScheme: values.has(listen.cert) ? 'https' : 'http', env: values.env };
    return async (context) => (await import('./front.ts')).createSwiftFront(context, options);
  },
};
