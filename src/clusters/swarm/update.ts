// One update of a service, as the judge and the undo need it.
import type { JsonObject } from '../../json/value.ts';
import type { Task } from './daemon.ts';

export interface Update {
  readonly before: JsonObject;
  readonly stored: JsonObject;
  /** The service's tasks just before the write. */
  readonly tasks: readonly Task[];
  readonly wasDown: boolean;
  /** A plan counts on it, so it is no bystander even if it was down. */
  readonly mustPass?: boolean;
  /** If the name of their image has no digest: its id, or empty if none of those tasks was on the daemon's node. */
  readonly build?: string;
  /** The node that `build` is about. Another may have its own build under the same name. */
  readonly buildNode?: string;
  /** The write may have replaced the registry credentials, which no read shows. */
  readonly replacesAuth: boolean;
}
