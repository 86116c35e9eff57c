// Removes a service that the command created, and creates again one that it removed. Neither may stop or repeat a one-shot.
import { setTimeout as sleep } from 'node:timers/promises';
import { equal, type JsonObject } from '../../json/value.ts';
import type { Undone, UndoOptions } from '../../release/contract.ts';
import { classify, errorMessage } from './answers.ts';
import { decode, nameOf, refusal, type Service, type Task } from './daemon.ts';
import { isDuplicate } from './duplicate.ts';
import { registryOf } from './earlier-spec.ts';
import { RolloutJudge } from './judge.ts';
import type { Session } from './session.ts';
import { handoverMs, isIdle, masked, writableVolumes } from './specs.ts';
import { hasEnded, isActive, isWanted } from './tasks.ts';
import { MAY_BE_ONE_SHOT } from './undo-target.ts';
import type { Written } from './undo.ts';
import type { Update } from './update.ts';

/** The margin is for a node to hear that its task is to stop, and to report that it has. */
const STOPPING = { pollMs: 500, marginMs: 10_000 };

/** For each deploy, the writable volumes that it has brought to each service, by the service's id. */
const gained = new WeakMap<Session, Map<string, { volumes: readonly string[]; judge: RolloutJudge }>>();

export function noteGained({ session, id, judge }: Written, volumes: readonly string[]): void {
  gained.set(session, (gained.get(session) ?? new Map()).set(id, { volumes, judge }));
}

export async function removeCreated(
  { session, id, judge }: Written,
  storedSpecs: readonly JsonObject[],
  options: UndoOptions,
): Promise<Undone> {
  const reading = await session.undoReadings.next(id, options.signal);
  judge.judge(reading, false);
  if (judge.workload === 'one-shot' && reading.tasks.some(hasStarted)) return { outcome: 'one-shot' };
  if (judge.workload === 'undecided' && reading.tasks.some(isActive))
    return { outcome: 'left', reason: MAY_BE_ONE_SHOT };

  // A delete is not conditional, so an edit that lands between the read and the delete goes with the service.
  return session.slots.run(async () => {
    const service = await session.daemon(options).service(id);
    if (!service) return { outcome: 'removed' };
    if (!storedSpecs.some((stored) => equal(stored, service.Spec)))
      return { outcome: 'left', reason: 'another writer has changed it since the command created it' };
    const reply = await session.write({ route: 'DELETE /services/{id}', id }, options);
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
    return { outcome: 'removed' };
  });
}

function hasStarted(task: Task): boolean {
  return isActive(task) || task.Status.State === 'complete' || task.Status.State === 'failed';
}

/** Whether creating this service again would run a one-shot again. */
export function wouldRunAgain({ before: spec, tasks }: Pick<Update, 'before' | 'tasks'>): boolean {
  const { workload } = new RolloutJudge({
    stored: spec,
    updates: [{ before: spec, stored: spec, tasks, wasDown: false }],
  });
  return (workload === 'one-shot' || workload === 'undecided') && !isIdle(spec);
}

export async function recreate(
  session: Session,
  removed: Pick<Update, 'before' | 'tasks'>,
  options: UndoOptions,
): Promise<Undone> {
  const { before: spec } = removed;
  if (wouldRunAgain(removed)) return { outcome: 'stays removed' };
  const daemon = session.daemon(options);
  const user = await awaitVolumes(session, spec, options);
  if (user) return { outcome: 'left', reason: `service ${user} has taken over its volume, and still runs` };
  const restored = ({ ID, Spec: stored }: Service): Undone => {
    const judge = new RolloutJudge({ stored, updates: [], workload: 'long-running' });
    return { outcome: 'restored', watch: session.watch(ID, judge) };
  };
  return session.slots.run(async () => {
    // An earlier try, whose reply was lost, may have created it.
    const namesake = await daemon.serviceNamed(nameOf(spec));
    if (namesake && (await isDuplicate(spec, namesake.Spec, (name) => daemon.networkId(name))))
      return restored(namesake);
    if (namesake) return { outcome: 'left', reason: 'another service has its name now' };
    const credentials = session.credentials.get(registryOf(spec));
    const headers = credentials ? ['X-Registry-Auth', credentials] : [];
    const reply = await session.write({ route: 'POST /services/create', headers, body: spec }, options);
    // Swarm names the secret, config or network that is gone.
    if (classify(reply).status === 'invalid' && reply.status !== 409)
      return {
        outcome: 'left',
        reason: `Swarm refuses to create it again: ${masked(errorMessage(reply), spec.TaskTemplate)}`,
      };
    const created = await daemon.service(decode<{ ID: string }>(reply).ID);
    return created ? restored(created) : { outcome: 'left', reason: 'another writer has removed it' };
  });
}

/**
 * Two databases on one volume corrupt it, and a task goes on for its grace period after its service has gone. So this
 * waits for the tasks to which the deploy gave the spec's volumes. Resolves to the name of a service that keeps one.
 */
async function awaitVolumes(session: Session, spec: JsonObject, options: UndoOptions): Promise<string | undefined> {
  const held = writableVolumes(spec.TaskTemplate);
  const overlaps = (volumes: readonly string[]): boolean => volumes.some((volume) => held.includes(volume));
  const takers = new Map([...(gained.get(session) ?? [])].filter(([, { volumes }]) => overlaps(volumes)));
  const runsOnce = ({ ServiceID }: Task): boolean => takers.get(ServiceID)?.judge.workload === 'one-shot';
  const daemon = session.daemon(options);
  const startedAtMs = performance.now();
  while (takers.size > 0) {
    // The daemon refuses a filter that names a removed service.
    const { tasks } = await session.slots.run(() => daemon.tasksOf({}));
    const users = tasks.filter(
      (task) => takers.has(task.ServiceID) && !hasEnded(task) && overlaps(writableVolumes(task.Spec)),
    );
    const servers = users.filter((task) => !runsOnce(task));
    for (const id of new Set(servers.filter(isWanted).map(({ ServiceID }) => ServiceID))) {
      const service = await session.slots.run(() => daemon.service(id));
      if (service && overlaps(writableVolumes(service.Spec.TaskTemplate))) return nameOf(service.Spec);
    }
    // A node that is down never reports the end of its task.
    const mayRun = ({ Spec }: Task): boolean =>
      performance.now() - startedAtMs < handoverMs(Spec, undefined) + STOPPING.marginMs;
    if (!servers.some(mayRun) && !users.filter(runsOnce).some(isActive)) break;
    await sleep(STOPPING.pollMs, undefined, { signal: options.signal });
  }
  return undefined;
}
