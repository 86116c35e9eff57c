// Says why this machine cannot run something, and how to mend that.
import { CONTAINERD, DAEMON, DOCKERD, ETCD, find, howToGet, type Program } from './programs.ts';

/** A program, or `swarm` (dockerd and root), or `root`, or `namespace` (a private loopback, for TCP daemons). */
export type Need = Program | 'swarm' | 'root' | 'namespace';

function lacks(need: Need): string[] {
  const namespace = process.env.LAB_NAMESPACE;
  if (need === 'swarm') return lacking(['root', ...DAEMON, DOCKERD, CONTAINERD]);
  if (need === 'etcd') return find(ETCD) ? [] : [howToGet(ETCD)];
  if (need !== 'root' && need !== 'namespace') return find(need) ? [] : [howToGet(need)];
  if (!namespace) return ['not inside the lab: start it with `npm test -- FILE`'];
  if (need === 'namespace') return namespace === 'none' ? ['no network namespace: run on Linux, as root'] : [];
  return namespace === 'root' ? [] : ['needs root on Linux, with the right to make namespaces: run it under sudo'];
}

export function lacking(needs: Need[]): string[] {
  return [...new Set(needs.flatMap(lacks))];
}
