// What people call a Swarm object, and an update of it.
import { field, isObject, type Json, own } from '../../json/value.ts';
import { shown } from '../../telemetry/truncate.ts';

export const STACK_LABEL = 'com.docker.stack.namespace';

export interface Named {
  readonly name?: string;
  readonly stack?: string;
}

/** `annotations` holds a name and labels: it is the spec itself on the Engine API. */
export function namedIn(annotations: Json | undefined): Named {
  const labels = field(annotations, 'Labels');
  const text = (value: Json | undefined): string | undefined => (typeof value === 'string' ? shown(value) : undefined);
  return {
    name: text(field(annotations, 'Name')),
    stack: text(isObject(labels) ? own(labels, STACK_LABEL) : undefined),
  };
}

/** `paths` are in either front's spelling. */
export function updateVerb(paths: readonly string[] | undefined, rollsBack: boolean): string {
  const [only = '', another] = paths ?? [];
  if (rollsBack) return 'rollback';
  if (another === undefined && /^mode\.replicated\.replicas$/i.test(only)) return 'scale';
  return another === undefined && /^task(template)?\.force_?update$/i.test(only) ? 'restart' : 'update';
}

/** The name of the cluster, and of its one place for locks and records. */
export const SWARM = 'swarm';
