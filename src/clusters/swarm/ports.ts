// Which writes of a plan need another to go first, because it frees a published port or a volume.
import { field, type Json, type JsonObject } from '../../json/value.ts';
import { gainedVolumes, writableVolumes } from './specs.ts';

export interface Claim {
  readonly name: string;
  readonly current?: JsonObject;
  /** Absent if the service is to be removed. */
  readonly next?: JsonObject;
}

interface Port {
  /** As in `80/tcp`. */
  readonly id: string;
  /** Swarm refuses a second service on such a port. On a port of the host, it only finds no node for it. */
  readonly isIngress: boolean;
}

export function portsOf(spec: Json | undefined): Port[] {
  const ports = field(spec, 'EndpointSpec', 'Ports');
  return (Array.isArray(ports) ? ports : []).flatMap((port) => {
    const [published, protocol] = [Number(field(port, 'PublishedPort') ?? 0), field(port, 'Protocol')];
    const id = `${published}/${typeof protocol === 'string' && protocol ? protocol : 'tcp'}`;
    return published ? { id, isIngress: field(port, 'PublishMode') !== 'host' } : [];
  });
}

/** The port on which Swarm would refuse the two specs together. */
export function clashOf(one: Json | undefined, other: Json | undefined): string | undefined {
  const others = portsOf(other);
  return portsOf(one).find(({ id, isIngress }) =>
    others.some((port) => port.id === id && (isIngress || port.isIngress)),
  )?.id;
}

export function needsFirst(claim: Claim, other: Claim): boolean {
  if (claim === other || !claim.next) return false;
  if (other.next) return clashOf(claim.next, other.current) !== undefined;
  const held = [...portsOf(other.current).map(({ id }) => id), ...writableVolumes(other.current?.TaskTemplate)];
  return [...portsOf(claim.next).map(({ id }) => id), ...gainedVolumes(claim.current, claim.next)].some((each) =>
    held.includes(each),
  );
}
