// What `run` says when no lock passed through a front: most likely the backend block sent the command past it.
import { basename } from 'node:path';

const TERRAFORM = /^(terraform|tofu|opentofu)/;
const LOCKING_COMMANDS = new Set(['apply', 'destroy', 'force-unlock', 'import', 'plan', 'refresh', 'taint', 'untaint']);

/** `setting` is what a backend block would name its own endpoint with. Undefined if the command takes no lock. */
export function noLockWarning(
  front: string,
  setting: string,
  program: string,
  args: readonly string[],
): string | undefined {
  const command = args.find((arg) => !arg.startsWith('-')) ?? '';
  const takesNoLock = !LOCKING_COMMANDS.has(command) || args.includes('-lock=false');
  if (TERRAFORM.test(basename(program)) && takesNoLock) return undefined;
  return (
    `no state lock passed through the ${front} front, so none was guarded. ` +
    `If the backend block sets ${setting}, remove that and give the address to --${front}-upstream`
  );
}
