// Asks the judge how services run now, whoever deployed them.
import type { HttpClient } from '../../relay/http/client.ts';
import { REMOVED, type State, stateOf } from '../present.ts';
import { errorOf } from './causes.ts';
import { Daemon, type Node, type Service, type Task } from './daemon.ts';
import { RolloutJudge } from './judge.ts';

/** One state for each id. */
export async function serviceStates(client: HttpClient, ids: readonly string[], signal: AbortSignal): Promise<State[]> {
  if (ids.length === 0) return [];
  const daemon = new Daemon(client, { signal });
  const startedAt = performance.now();
  const services = await daemon.list<Service>('services', { id: [...ids] });
  const tasks = services.length > 0 ? await daemon.list<Task>('tasks', { service: services.map(({ ID }) => ID) }) : [];
  const endedAt = performance.now();
  const nodes = await daemon.list<Node>('nodes');
  return ids.map((id) => {
    const service = services.find(({ ID }) => ID === id);
    if (!service) return REMOVED;
    const own = tasks.filter(({ ServiceID }) => ServiceID === id);
    const reading = { service, tasks: own, nodes, checks: {}, startedAt, endedAt };
    const errors = own
      .filter(({ Status }) => Status.State === 'failed' || Status.State === 'rejected')
      .map((task) => ({ time: new Date(task.UpdatedAt).toISOString(), text: errorOf(task) }));
    const judge = new RolloutJudge({ stored: service.Spec, updates: [] });
    judge.judge(reading, false);
    // The judge counts a task's time from its first reading. Here the task has had until now, by this machine's clock.
    const newest = [service, ...own].reduce((max, { UpdatedAt }) => Math.max(max, Date.parse(UpdatedAt)), 0);
    const now = endedAt + Math.max(0, Date.now() - newest);
    return stateOf(judge.judge({ ...reading, startedAt: now, endedAt: now }, false), errors);
  });
}
