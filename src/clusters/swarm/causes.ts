// Puts a task's failure into words: what went wrong, which task on which node, and the command that shows more.
import { nameOf, type Node, type Service, type Task } from './daemon.ts';
import { type Run, wasStoppedByCheck } from './history.ts';
import { masked, mayComplete } from './specs.ts';
import { WAIT_LABEL } from './workload.ts';

const MAX_ANSWER_CHARS = 200;
/** As `docker service ps` shows it. */
const SHORT_ID_CHARS = 12;

export function describeFailure(run: Run, times: number, nodes: readonly Node[]): string {
  const { ID, NodeID } = run.task;
  const node = nodes.find((each) => each.ID === NodeID)?.Description?.Hostname ?? NodeID;
  const where = `task ${ID.slice(0, SHORT_ID_CHARS)}${node ? ` on ${node}` : ''}`;
  return `${causeOf(run)}${times > 1 ? `, ${times} times` : ''} (${where})`;
}

export function errorOf({ Status, Spec }: Task): string {
  return masked(Status.Err ?? `task: ${Status.State === 'complete' ? 'exited with 0' : Status.State}`, Spec);
}

/** The logs of a task that ran, and otherwise the tasks with their whole errors. */
export function commandForMore({ Spec }: Service, task?: Task): string {
  return task?.Status.ContainerStatus?.ContainerID && task.Status.State !== 'rejected'
    ? `docker service logs ${task.ID.slice(0, SHORT_ID_CHARS)}`
    : `docker service ps --no-trunc ${nameOf(Spec)}`;
}

function causeOf(run: Run): string {
  const { task, check } = run;
  const isClean = task.Status.State === 'complete';
  if (!wasStoppedByCheck(run, false)) {
    const mayBeMeant = isClean && mayComplete(task.Spec);
    return `${errorOf(task)}${mayBeMeant ? `; if it is meant to, label it ${WAIT_LABEL}=complete` : ''}`;
  }
  const { exitCode, output = '' } = check?.ending ?? {};
  if (exitCode === undefined)
    return isClean ? 'it exited with 0 when a failing health check would have stopped it' : errorOf(task);
  // The mask comes first, since a value that is cut short would no longer be found.
  const answer = masked(output, task.Spec).replace(/\s+/g, ' ').trim().slice(0, MAX_ANSWER_CHARS);
  // Docker gives -1 to a probe that timed out or could not be started.
  const result = [exitCode >= 0 ? `exit code ${exitCode}` : '', answer].filter(Boolean).join(': ');
  return `unhealthy container: its health check failed with ${result}`;
}
