// Points etcdctl at one listener for each of its endpoints, so that it still chooses among the members by itself.
import { spawnSync } from 'node:child_process';
import { goProxyRule, isAlwaysDirect, proxyVariable } from '../../../relay/proxy-rules.ts';
import type { Clients, Command, Launch, Redirect } from '../../clients.ts';
import { findMembers, flagsNamed, isEtcdctl, PER_ENDPOINT, subcommandOf, TLS_VARIABLES } from './etcdctl.ts';

const VERSION_TIMEOUT_MS = 10_000;

export const etcdClients: Clients = {
  findTarget: findMembers,
  proxyRule(env, command) {
    let ignores: boolean | undefined;
    const rule = goProxyRule(env);
    return (endpoint) => {
      if (!proxyVariable(env, 'HTTPS_PROXY') || isAlwaysDirect(env, endpoint)) return undefined;
      ignores ??= ignoresProxies(env, command);
      // gRPC takes HTTPS_PROXY even for a plain endpoint, and never speaks TLS to the proxy.
      const proxy = ignores ? undefined : rule(endpoint, true);
      return proxy && { ...proxy, endpoint: { ...proxy.endpoint, tls: false } };
    };
  },
  // The TLS settings stay, for a call to another cluster and for --cluster: etcdctl ignores them at an http:// endpoint.
  redirect: (launch) => ({ env: { ETCDCTL_ENDPOINTS: listenersOf(launch) } }),
  variables: [
    'ETCDCTL_ENDPOINTS',
    'ETCDCTL_API',
    'ETCDCTL_DISCOVERY_SRV',
    'ETCDCTL_INSECURE_SKIP_TLS_VERIFY',
    ...TLS_VARIABLES,
  ],
  cli: {
    name: 'etcdctl',
    is: (program, env) => isEtcdctl({ program, args: [] }, env),
    intent: ({ args }) => (['', 'help', 'version'].includes(subcommandOf(args)) ? 'local' : 'writes'),
    guard: guardCall,
  },
};

function listenersOf({ listener, otherListeners }: Launch): string {
  return [listener, ...otherListeners].map(({ url }) => url).join();
}

/** etcdctl refuses --endpoints beside its variable, so the listeners go where the endpoints were. */
function guardCall(launch: Launch): Redirect {
  const { args, givenUpstream } = launch;
  const listeners = listenersOf(launch);
  const flags = flagsNamed('endpoints', args);
  const [first] = flags;
  if (PER_ENDPOINT.includes(subcommandOf(args))) {
    if (!givenUpstream || first) return { env: {} };
    // Only the sidecar knows how to reach an upstream that a flag names.
    const plain = Object.fromEntries(TLS_VARIABLES.map((name) => [name, undefined]));
    return { env: { ...plain, ETCDCTL_ENDPOINTS: listeners.replace('http://', '') } };
  }
  if (!first) return { env: { ETCDCTL_ENDPOINTS: listeners } };
  const rest = args.filter((_arg, place) => !flags.some(({ at, words }) => place >= at && place < at + words));
  return { env: {}, args: rest.toSpliced(first.at, 0, `--endpoints=${listeners}`) };
}

/** Before 3.5, etcd's client dials by itself and so misses gRPC's support for proxies. */
function ignoresProxies(env: NodeJS.ProcessEnv, command: Command | undefined): boolean {
  const program = isEtcdctl(command, env) ? command.program : 'etcdctl';
  const options = { env: { ...env, ETCDCTL_API: '3' }, encoding: 'utf8', timeout: VERSION_TIMEOUT_MS } as const;
  return /version: 3\.[0-4]\./.test(spawnSync(program, ['version'], options).stdout ?? '');
}
