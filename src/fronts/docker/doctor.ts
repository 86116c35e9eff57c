// What `doctor` asks a Docker daemon.
import { randomUUID } from 'node:crypto';
import { Daemon, type DaemonCall } from '../../clusters/swarm/daemon.ts';
import { field, type Json, parseUnambiguous } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { PermanentError } from '../../release/contract.ts';
import type { Finding } from '../front.ts';

const NOT_ACTIVE: Readonly<Record<string, Finding>> = {
  inactive: { level: 'fail', text: 'it is not in a Swarm', fix: 'run docker swarm init, or point at a manager' },
  locked: { level: 'fail', text: 'its Swarm is locked', fix: 'run docker swarm unlock' },
};

export async function diagnose(client: HttpClient, signal: AbortSignal): Promise<Finding[]> {
  const get = async (target: string): Promise<{ status: number; json: Json | undefined }> => {
    const { status, body } = await client.fetch({ method: 'GET', target, headers: [] }, { signal });
    return { status, json: parseUnambiguous(body) };
  };
  const { status, json: info } = await get('/info');
  const version = field(info, 'ServerVersion');
  const state = field(info, 'Swarm', 'LocalNodeState');
  if (typeof version !== 'string' || typeof state !== 'string') {
    const text = `this does not answer as Docker does: GET /info gave status ${status}`;
    return [{ level: 'fail', text, fix: 'check the address and its TLS, and what a gateway allows' }];
  }
  const engine: Finding = { level: 'ok', text: `Docker ${version}` };
  if (state !== 'active') {
    const otherState: Finding = { level: 'fail', text: `its Swarm state is ${state}`, fix: 'see docker info' };
    return [engine, NOT_ACTIVE[state] ?? otherState];
  }
  if (field(info, 'Swarm', 'ControlAvailable') !== true)
    return [engine, { level: 'fail', text: 'it is a Swarm worker', fix: 'point at a manager' }];
  // A manager forwards GET /swarm to the leader, so it succeeds only while the Swarm has one.
  const swarm = await get('/swarm');
  if (swarm.status === 200)
    return [
      engine,
      { level: 'ok', text: 'a manager, in a Swarm that has a leader' },
      await deployRights(client, signal),
    ];
  const text = `a manager, but GET /swarm gave status ${swarm.status}`;
  return [engine, { level: 'fail', text, fix: 'bring more than half of the managers back' }];
}

/**
 * A gateway or an authorization plugin may allow only some routes. Each write here is one that Swarm itself refuses,
 * since it has no name or names no object, so nothing is stored.
 */
async function deployRights(client: HttpClient, signal: AbortSignal): Promise<Finding> {
  const daemon = new Daemon(client, { signal });
  const id = `specgate-doctor-${randomUUID()}`;
  const lists = ['services', 'tasks', 'nodes', 'configs'].map((collection) => ({
    route: `GET /${collection}`,
    query: { filters: JSON.stringify({ id: [id] }) },
  }));
  const writes = ['services', 'configs'].flatMap((collection) => [
    { route: `POST /${collection}/create`, body: {} },
    { route: `POST /${collection}/{id}/update`, id, query: { version: '1' }, body: {} },
    { route: `DELETE /${collection}/{id}`, id },
  ]);
  const isDenied = async (call: DaemonCall): Promise<boolean> => {
    try {
      const { status } = await daemon.call(call);
      return status === 405 || (status === 404 && !call.id);
    } catch (error) {
      if (error instanceof PermanentError) return true;
      throw error;
    }
  };
  const denied: string[] = [];
  for (const call of [...lists, ...writes]) if (await isDenied(call)) denied.push(call.route);
  if (denied.length === 0)
    return { level: 'ok', text: 'you may deploy services, take deploy locks and store releases' };
  return {
    level: 'fail',
    text: `a deploy needs routes that are refused here: ${denied.join(', ')}`,
    fix: 'allow them in the gateway or authorization plugin; deploy locks and releases are stored as configs',
  };
}
