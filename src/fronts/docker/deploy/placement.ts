// Which nodes a service's constraints allow. Swarm does not say, and a missing task looks the same as an unwanted one.
import { BlockList, isIP } from 'node:net';
import { field, type Json } from '../../../json/value.ts';
import type { Node } from './daemon.ts';

const CONSTRAINT = /^\s*(.*?)\s*(==|!=)\s*(.*?)\s*$/s;
const LABEL = /^(node|engine)\.labels\.(.+)$/is;

export function isGlobal(spec: Json): boolean {
  return Boolean(field(spec, 'Mode', 'Global') ?? field(spec, 'Mode', 'GlobalJob'));
}

export function constraintsOf(template: Json | undefined): string[] {
  const constraints = field(template, 'Placement', 'Constraints');
  return Array.isArray(constraints) ? constraints.filter((constraint) => typeof constraint === 'string') : [];
}

/** The nodes on which a global service is meant to have a task. */
export function eligibleNodes(nodes: readonly Node[], constraints: readonly string[]): Node[] {
  return nodes.filter(
    (node) => node.Spec.Availability === 'active' && node.Status.State !== 'down' && meets(node, constraints),
  );
}

export function meets(node: Node, constraints: readonly string[]): boolean {
  return constraints.every((constraint) => {
    const [, key = '', operator, wanted = ''] = CONSTRAINT.exec(constraint) ?? [];
    const isEqual =
      key.toLowerCase() === 'node.ip'
        ? isWithin(node.Status.Addr ?? '', wanted)
        : attribute(node, key)?.toLowerCase() === wanted.toLowerCase();
    return isEqual === (operator === '==');
  });
}

function attribute({ ID, Spec, Description }: Node, key: string): string | undefined {
  const [, owner, label = ''] = LABEL.exec(key) ?? [];
  if (owner) {
    const labels = owner.toLowerCase() === 'node' ? Spec.Labels : Description?.Engine?.Labels;
    return new Map(Object.entries(labels ?? {})).get(label);
  }
  return new Map([
    ['node.id', ID],
    ['node.role', Spec.Role],
    ['node.hostname', Description?.Hostname],
    ['node.platform.os', Description?.Platform?.OS],
    ['node.platform.arch', Description?.Platform?.Architecture],
  ]).get(key.toLowerCase());
}

/** `range` is an address or a subnet. */
function isWithin(address: string, range: string): boolean {
  const [base = '', bits] = range.split('/');
  const version = isIP(base);
  if (version === 0 || isIP(address) !== version) return false;
  const width = version === 4 ? 32 : 128;
  const prefix = Number(bits ?? width);
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(base, prefix, family);
  return subnet.check(address, family);
}
