// Removes a service that the command created, unless that would stop a one-shot or take another's edit with it.
import { equal, type JsonObject } from '../../json/value.ts';
import type { Undone, UndoOptions } from '../../release/contract.ts';
import { refusal, type Task } from './daemon.ts';
import { isActive } from './tasks.ts';
import type { Written } from './undo.ts';
import { MAY_BE_ONE_SHOT } from './undo-target.ts';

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
