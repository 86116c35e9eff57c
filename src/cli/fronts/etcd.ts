// The etcd front's settings.
import { etcdClients } from '../clients/etcd.ts';
import { onOff } from '../parsers.ts';
import type { Setting } from '../setting.ts';
import { type FrontEntry, side } from './entry.ts';

const SCOPE = {
  flag: 'etcd-scope',
  placeholder: 'PREFIX',
  repeatable: true,
  parse: prefix,
  help: 'keys whose mod_revision compares ignore a rewrite of the same value; never locks, heartbeats or Kubernetes',
} as const satisfies Setting<string>;

const MOVE_LEADER = {
  flag: 'etcd-move-leader',
  placeholder: 'on|off',
  fallback: 'on',
  parse: onOff,
  help: 'move leadership before the leader is removed',
} as const satisfies Setting<boolean>;

export const etcd: FrontEntry = {
  name: 'etcd',
  listen: side('etcd-listen', ['http', 'https'], 'http://127.0.0.1:23790', 'where etcd clients connect'),
  upstream: side('etcd-upstream', ['http', 'https'], 'http://127.0.0.1:2379', "one member's client URL"),
  clients: etcdClients,
  settings: [SCOPE, MOVE_LEADER],
  configure(values) {
    const options = { scopes: values.all(SCOPE), moveLeader: values.get(MOVE_LEADER) };
    return async (context) => (await import('../../fronts/etcd/front.ts')).createEtcdFront(context, options);
  },
};

/** An empty one is more likely an unset shell variable than a wish to scope every lock in the cluster. */
function prefix(text: string): string {
  if (text === '') throw new Error('type the start of the keys, such as /config/');
  if (text.endsWith('*')) throw new Error('a prefix takes no wildcard; type it without the *');
  return text;
}
