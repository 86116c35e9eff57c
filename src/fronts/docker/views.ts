// The ways in which one version of a service can read differently. Other kinds have only the plain view.
import { isTrue, queryValue } from '../../relay/http/target.ts';
import type { View } from '../shared/swarm/objects.ts';
import { type Call, olderThan } from './routes.ts';

export const PLAIN: View = { name: 'engine', legacy: false, defaults: false };

export const VIEWS: readonly [View, ...View[]] = [
  PLAIN,
  { name: 'engine+defaults', legacy: false, defaults: true },
  { name: 'engine+legacy', legacy: true, defaults: false },
  { name: 'engine+legacy+defaults', legacy: true, defaults: true },
];

export function viewOf(call: Call): View {
  const { role, target } = call;
  if (!('kind' in role) || role.kind.name !== 'service') return PLAIN;
  const legacy = olderThan(call, 25);
  // A list ignores the option.
  const defaults = role.is === 'inspect' && target.rawQuery !== '' && isTrue(queryValue(target, 'insertDefaults'));
  return VIEWS.find((view) => view.legacy === legacy && view.defaults === defaults) ?? PLAIN;
}

/** The API prefix for a side read in this view: the caller's own, unless that would give another view. */
export function prefixFor(view: View, call: Call): string {
  if (view.legacy !== viewOf(call).legacy) return view.legacy ? '/v1.24' : '';
  return call.apiVersion === undefined ? '' : `/v${call.apiVersion}`;
}
