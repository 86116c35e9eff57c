// What a docker command line says about a whole deploy.
import type { DeployCommands } from '../../definition.ts';
import { isDockerCli } from '../clients/routing.ts';

/** The flags that take the next word, before `stack` and after it. Short flags may be run together, as in `-qc FILE`. */
const GLOBAL_TAKES_VALUE = /^(-D*[cHl]|--(config|context|host|log-level|tlscacert|tlscert|tlskey))$/;
const STACK_TAKES_VALUE = /^(-[dq]*c|--(compose-file|resolve-image|orchestrator|kubeconfig|namespace|bundle-file))$/;

export const dockerCommands: DeployCommands = {
  isClient: isDockerCli,
  lockName(program, args) {
    if (!isDockerCli(program)) return undefined;
    const [group, verb, stack, ...rest] = operands(args);
    return group === 'stack' && (verb === 'deploy' || verb === 'up') && rest.length === 0 ? stack : undefined;
  },
};

/** The words that are neither flags nor their values. The CLI takes flags before and after the stack's name. */
function operands(args: readonly string[]): string[] {
  const found: string[] = [];
  let isValue = false;
  for (const [at, arg] of args.entries()) {
    if (isValue) isValue = false;
    else if (arg === '--') return [...found, ...args.slice(at + 1)];
    else if (/^-./.test(arg)) isValue = (found.length === 0 ? GLOBAL_TAKES_VALUE : STACK_TAKES_VALUE).test(arg);
    else found.push(arg);
  }
  return found;
}
