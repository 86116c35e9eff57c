// Which nodes a service's constraints allow. Swarm does not say, and a missing task looks the same as an unwanted one.
import { BlockList, isIP } from 'node:net';
import { type Json, type JsonObject, listAt } from '../../json/value.ts';
import type { Node } from './daemon.ts';
import { isJob } from './specs.ts';

const CONSTRAINT = /^\s*(.*?)\s*(==|!=)\s*(.*?)\s*$/s;
const LABEL = /^(node|engine)\.labels\.(.+)$/is;

export function constraintsOf(template: Json | undefined): string[] {
  return listAt(template, 'Placement', 'Constraints').filter((constraint) => typeof constraint === 'string');
}

/** The nodes on which a global service is meant to have a task. A job's go only to nodes that are known to be ready. */
export function eligibleNodes(nodes: readonly Node[], spec: JsonObject): Node[] {
  const constraints = constraintsOf(spec.TaskTemplate);
  const isUp = ({ Status }: Node): boolean => (isJob(spec) ? Status.State === 'ready' : Status.State !== 'down');
  return nodes.filter((node) => node.Spec.Availability === 'active' && isUp(node) && meets(node, constraints));
}

/** Why a global service has no node, whether that lasts until someone acts, and whether no node could ever do. */
export function whyNowhere(
  nodes: readonly Node[],
  spec: JsonObject,
): { readonly reason: string; readonly isLasting: boolean; readonly isMistake: boolean } {
  const constraints = constraintsOf(spec.TaskTemplate);
  const unknown = constraints.map((each) => CONSTRAINT.exec(each)?.[1] ?? '').find((key) => !isKnown(key));
  if (unknown !== undefined)
    return { reason: `no node meets its constraints, as Swarm knows no ${unknown}`, isLasting: true, isMistake: true };
  const isLasting = !nodes.some((node) => meets(node, constraints));
  const reason = isLasting ? 'no node meets its constraints' : 'no node that meets its constraints is available';
  return { reason, isLasting, isMistake: false };
}

export function meets(node: Node, constraints: readonly string[]): boolean {
  return constraints.every((constraint) => {
    const [, key = '', operator, wanted = ''] = CONSTRAINT.exec(constraint) ?? [];
    // A key or an address that Swarm cannot read matches no node, not even with `!=`.
    if (!isKnown(key)) return false;
    const isEqual =
      key.toLowerCase() === 'node.ip'
        ? isWithin(node.Status.Addr ?? '', wanted)
        : (attribute(node, key) ?? '').toLowerCase() === wanted.toLowerCase();
    return isEqual === (operator === '==');
  });
}

function isKnown(key: string): boolean {
  return LABEL.test(key) || /^node\.(id|ip|role|hostname|platform\.(os|arch))$/i.test(key);
}

function attribute({ ID, Spec, Description, ManagerStatus }: Node, key: string): string | undefined {
  const [, owner, label = ''] = LABEL.exec(key) ?? [];
  if (owner) {
    const labels = owner.toLowerCase() === 'node' ? Spec.Labels : Description?.Engine?.Labels;
    return new Map(Object.entries(labels ?? {})).get(label);
  }
  return new Map([
    ['node.id', ID],
    ['node.role', ManagerStatus ? 'manager' : 'worker'],
    ['node.hostname', Description?.Hostname],
    ['node.platform.os', Description?.Platform?.OS],
    ['node.platform.arch', Description?.Platform?.Architecture],
  ]).get(key.toLowerCase());
}

/** `range` is an address or a subnet. Undefined if it is neither. */
function isWithin(address: string, range: string): boolean | undefined {
  const [base = '', bits] = range.split('/');
  const version = isIP(base);
  const width = version === 4 ? 32 : 128;
  const prefix = Number(bits ?? width);
  if (version === 0 || !Number.isInteger(prefix) || prefix < 0 || prefix > width) return undefined;
  if (isIP(address) !== version) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(base, prefix, family);
  return subnet.check(address, family);
}
