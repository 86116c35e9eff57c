// Clients for SwarmKit's Control API, and a sidecar with that front.
import { join } from 'node:path';
import { tempDir } from './basics.ts';
import { IMAGE } from './dockerd.ts';
import { ANY_CERTIFICATE, grpcClient } from './grpc.ts';
import { unique } from './recipes.ts';
import { type SidecarOptions, startSidecar } from './sidecar.ts';

export const CONTROL = '/docker.swarmkit.v1.Control';

export type Control = ReturnType<typeof control>;
export type SwarmkitSidecar = Awaited<ReturnType<typeof startSwarmkitSidecar>>;
export type ControlKind = 'Service' | 'Node' | 'Cluster' | 'Secret' | 'Config' | 'Volume' | 'Resource';

/** A service with no tasks. `extra` replaces top-level fields. */
export function controlServiceSpec(extra = {}): any {
  return {
    annotations: { name: unique('rpc'), labels: {} },
    task: { container: { image: IMAGE, command: ['sleep', '86400'] } },
    replicated: {},
    ...extra,
  };
}

export function control(url: string, security = ANY_CERTIFICATE, options = {}) {
  const client = grpcClient('swarmkit', url, security, options);

  const get = async (kind: ControlKind, id: string, extra = {}) =>
    (await client.ok(`Get${kind}`, { id, ...extra })).object;

  /** Writes a changed copy of an object's spec, with the version that it was read at. A resource is its own spec. */
  function write(kind: ControlKind, object: any, change: (spec: any) => unknown = () => {}, metadata = {}, extra = {}) {
    const spec = structuredClone(object.spec ?? { annotations: object.annotations, payload: object.payload });
    spec.annotations.labels ??= {};
    change(spec);
    const request = { id: object.id, version: object.meta.version, ...(object.spec ? { spec } : spec), ...extra };
    return client.call(`Update${kind}`, request, metadata);
  }

  /** Reads, changes and writes, again if need be. With no change it moves the version and leaves the spec alone. */
  async function edit(kind: ControlKind, id: string, change?: (spec: any) => unknown) {
    for (;;) {
      const { code, details, message } = await write(kind, await get(kind, id), change);
      if (code === 0) return message.object;
      if (details !== 'update out of sequence') throw new Error(`Update${kind}: code ${code}: ${details}`);
    }
  }

  const createService = async (spec = controlServiceSpec()) => (await client.ok('CreateService', { spec })).object;

  return { ...client, get, write, edit, createService };
}

/** A sidecar with a SwarmKit front on a new unix socket. `upstream` is a URL. */
export async function startSwarmkitSidecar(upstream: string, args: string[] = [], options: SidecarOptions = {}) {
  const socket = join(tempDir(), 'control.sock');
  const url = `unix://${socket}`;
  const sidecar = await startSidecar(['--swarmkit-listen', url, '--swarmkit-upstream', upstream, ...args], options);
  return Object.assign(sidecar, { socket, url, control: control(url) });
}
