// What `doctor` asks a Docker daemon.
import { field, type Json, parseUnambiguous } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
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
    const text = `GET /info gave status ${status}, and no Docker daemon's answer`;
    return [{ level: 'fail', text, fix: 'check the address and its TLS, and what a gateway before it allows' }];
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
  if (swarm.status === 200) return [engine, { level: 'ok', text: 'a manager, in a Swarm that has a leader' }];
  const text = `a manager, but GET /swarm gave status ${swarm.status}`;
  return [engine, { level: 'fail', text, fix: 'bring more than half of the managers back' }];
}
