// Removes a service that the command created, unless that would stop a one-shot or take another's edit with it.
import { equal, type JsonObject } from '../../../json/value.ts';
import type { Undone, UndoOptions } from '../../../release/contract.ts';
import { refusal, type Task } from './daemon.ts';
import { isActive } from './tasks.ts';
import type { Written } from './undo.ts';
import { MAY_BE_ONE_SHOT } from './undo-target.ts';

export async function removeCreated(
  { cluster, id, judge }: Written,
  storedSpecs: readonly JsonObject[],
  { gate, context, signal }: UndoOptions,
): Promise<Undone> {
  const reading = await cluster.undoReadings.next(id, signal);
  judge.judge(reading, false);
  if (judge.workload === 'one-shot' && reading.tasks.some(hasStarted)) return { outcome: 'one-shot' };
  if (judge.workload === 'undecided' && reading.tasks.some(isActive))
    return { outcome: 'left', reason: MAY_BE_ONE_SHOT };

  const daemon = cluster.daemon({ context, signal });
  // A delete is not conditional, so an edit that lands between the read and the delete goes with the service.
  return cluster.slots.run(async () => {
    const service = await daemon.service(id);
    if (!service) return { outcome: 'removed' };
    if (!storedSpecs.some((stored) => equal(stored, service.Spec)))
      return { outcome: 'left', reason: 'another writer has changed it since the command created it' };
    await gate();
    const reply = await daemon.call({ route: 'DELETE /services/{id}', id });
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
    return { outcome: 'removed' };
  });
}

function hasStarted(task: Task): boolean {
  return isActive(task) || task.Status.State === 'complete' || task.Status.State === 'failed';
}
