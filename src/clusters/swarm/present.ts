// Asks the judge how services run now, whoever deployed them.
import type { HttpClient } from '../../relay/http/client.ts';
import type { Finding } from '../../release/contract.ts';
import { GONE, type State, stateOf } from '../present.ts';
import { errorOf } from './causes.ts';
import { Daemon, type Node, type Service } from './daemon.ts';
import { RolloutJudge } from './judge.ts';
import type { Reading } from './readings.ts';

/** The daemon rounds its time down to a second, so a task that a deploy has just passed would seem to be starting. */
const DATE_RESOLUTION_MS = 1_000;

/** One state for each id. */
export async function serviceStates(client: HttpClient, ids: readonly string[], signal: AbortSignal): Promise<State[]> {
  if (ids.length === 0) return [];
  const daemon = new Daemon(client, { signal });
  const services = await daemon.list<Service>('services', { id: [...ids] });
  if (services.length === 0) return ids.map(() => GONE);
  const { tasks, at } = await daemon.tasksOf({ service: services.map(({ ID }) => ID) });
  const nodes = await daemon.list<Node>('nodes');
  return ids.map((id) => {
    const service = services.find(({ ID }) => ID === id);
    if (!service) return GONE;
    const own = tasks.filter(({ ServiceID }) => ServiceID === id);
    const errors = own
      .filter(({ Status }) => Status.State === 'failed' || Status.State === 'rejected')
      .map((task) => ({ time: new Date(task.UpdatedAt).toISOString(), text: errorOf(task) }));
    return stateOf(judgeNow(service, { tasks: own, nodes, checks: {} }, at).finding, errors);
  });
}

/** `now` is the daemon's time. */
export function judgeNow(
  service: Service,
  seen: Pick<Reading, 'tasks' | 'nodes' | 'checks'>,
  now: number,
): { finding: Finding; judge: RolloutJudge } {
  const judge = new RolloutJudge({ stored: service.Spec, updates: [] });
  // The judge takes the latest time in a reading for the present, and believes a pause only at its second look.
  const reading = {
    ...seen,
    service: { ...service, UpdatedAt: new Date(now + DATE_RESOLUTION_MS - 1).toISOString() },
    startedAt: 0,
    endedAt: 0,
  };
  judge.judge(reading, false);
  return { finding: judge.judge(reading, false), judge };
}
