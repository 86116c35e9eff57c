// What the Docker tests share: a Swarm with a sidecar, and the two halves of a read-modify-write.
import { beforeAll, expect } from 'vitest';
import {
  type Api,
  createService,
  type DockerSidecar,
  type Reply,
  type Swarm,
  serviceSpec,
  startDockerSidecar,
  startSwarm,
  unique,
} from './index.ts';

export const REFUSAL = 'rpc error: code = Unknown desc = update out of sequence';
export const CLIS = ['docker-20', 'docker-29'] as const;

/** With this the sidecar knows only the bases that pass through it, and makes no calls of its own accord. */
export const NO_FOLLOW = ['--follow', 'off'];

/** Starts both for the file. The fields are set once its tests run. */
export function useSwarm(args: string[] = []) {
  const lab = {} as { swarm: Swarm; sidecar: DockerSidecar; direct: Api; through: Api };
  beforeAll(async () => {
    const swarm = await startSwarm();
    const sidecar = await startDockerSidecar(swarm.host, args);
    Object.assign(lab, { swarm, sidecar, direct: swarm.api, through: sidecar.api });
  });
  return lab;
}

/** Creates a service with no tasks, and returns its path. */
export async function newService(api: Api, extra = {}) {
  return `/services/${(await createService(api, serviceSpec(unique('web'), extra))).ID}`;
}

/** A write based on `object`, which can be sent anywhere, any number of times. */
export function draft(path: string, { Spec, Version }, change: (spec: any) => unknown = label('mine')) {
  const spec = structuredClone(Spec);
  change(spec);
  const url = `${path}/update?version=${Version.Index}`;
  return { spec, url, send: (api: Api, query = '', headers = {}) => api.post(url + query, spec, headers) };
}

export async function readDraft(api: Api, path: string, change?: (spec: any) => unknown) {
  return draft(path, await api.read(path), change);
}

export function label(key: string, value = 'yes') {
  return (spec) => {
    spec.Labels = { ...spec.Labels, [key]: value };
  };
}

/** For example `200 rebased`. */
export const outcome = (reply: Reply) => `${reply.status} ${String(reply.headers['specgate-outcome'])}`;

export function expectRefusal(reply: Reply) {
  expect({ status: reply.status, text: reply.text }).toEqual({ status: 500, text: `{"message":"${REFUSAL}"}\n` });
}

/** The write fails directly, and is rebased through the sidecar. */
export async function expectRescued(lab: { direct: Api; through: Api }, send: (api: Api) => Promise<Reply>) {
  expectRefusal(await send(lab.direct));
  const reply = await send(lab.through);
  expect(outcome(reply), reply.text).toBe('200 rebased');
  return reply;
}
