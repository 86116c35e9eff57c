// The etcd front's flags and clients, and how to load it.

import { onOff } from '../../settings/parsers.ts';
import type { Setting } from '../../settings/setting.ts';
import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { etcdClients } from './clients/redirect.ts';

const SCOPE = {
  flag: 'etcd-scope',
  placeholder: 'PREFIX',
  repeatable: true,
  parse: prefix,
  help: 'keys whose mod_revision compares ignore a rewrite of the same value; repeatable; never locks, heartbeats or Kubernetes',
} as const satisfies Setting<string>;

const MOVE_LEADER = {
  flag: 'etcd-move-leader',
  placeholder: 'on|off',
  fallback: 'on',
  parse: onOff,
  help: 'move leadership before the leader is removed',
} as const satisfies Setting<boolean>;

export const etcd: FrontDefinition = {
  name: 'etcd',
  cluster: 'etcd',
  // The etcd at the default address may be Kubernetes' own, which nobody asked to have guarded.
  autoStart: 'variable',
  listen: listenSettings('etcd', {
    schemes: ['http', 'https'],
    example: 'http://127.0.0.1:23790',
    help: 'where etcd clients connect',
  }),
  upstream: upstreamSettings('etcd', {
    schemes: ['http', 'https'],
    example: 'http://127.0.0.1:2379',
    help: "one member's client URL",
  }),
  clients: etcdClients,
  settings: [SCOPE, MOVE_LEADER],
  configure(values) {
    const options = { scopes: values.all(SCOPE), moveLeader: values.get(MOVE_LEADER) };
    return async (context) => (await import('./front.ts')).createEtcdFront(context, options);
  },
};

/** An empty prefix is more likely an unset shell variable than a wish to scope every lock in the cluster. */
function prefix(text: string): string {
  if (text === '') throw new Error('type the start of the keys, such as /config/');
  if (text.endsWith('*')) throw new Error('a prefix takes no wildcard; type it without the *');
  return text;
}
