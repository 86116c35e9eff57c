// What a docker command line says about a whole deploy.
import type { Command, ExpectedWrite } from '../../clients.ts';
import type { DeployCommands } from '../../definition.ts';
import { takeFlag } from '../../shared/take-flag.ts';
import { isDockerCli } from './flags.ts';

/** The flags that take the next word, before `stack` and after it. Short flags may be run together, as in `-qc FILE`. */
const GLOBAL_TAKES_VALUE = /^(-D*[cHl]|--(config|context|host|log-level|tlscacert|tlscert|tlskey))$/;
const STACK_TAKES_VALUE = /^(-[dq]*c|--(compose-file|resolve-image|orchestrator|kubeconfig|namespace|bundle-file))$/;
/** The flags of `docker service` that take no value. */
const SERVICE_SWITCH =
  /^(-[dqt]+|--(detach|quiet|tty|init|force|rollback|read-only|no-healthcheck|no-resolve-image|with-registry-auth|help))$/;
const DETACH_WITH_VALUE = /^(--detach|-[qt]*d)=.*/;
const WAITS = /^(stack (deploy|up)|service (create|update|scale|rollback))$/;

export const dockerCommands: DeployCommands = {
  isClient: isDockerCli,
  lockName: deployedStack,
  detach: detached,
  async connect(client) {
    const { SwarmCluster } = await import('../../../clusters/swarm/cluster.ts');
    const { findSubjects } = await import('../../../clusters/swarm/explain.ts');
    return { cluster: new SwarmCluster(client), findSubjects: (_name, signal) => findSubjects(client, signal) };
  },
};

function deployedStack(program: string, args: readonly string[]): string | undefined {
  if (!isDockerCli(program)) return undefined;
  const [group, verb, stack, ...rest] = operandsOf(args).map((at) => args[at]);
  return group === 'stack' && (verb === 'deploy' || verb === 'up') && rest.length === 0 ? stack : undefined;
}

export function expectedWrite({ program, args }: Command): ExpectedWrite | undefined {
  const stack = deployedStack(program, args);
  if (stack !== undefined) return { names: [stack], shownBy: /^\w+ (\/v[\d.]+)?\/services\b/ };
  const places = operandsOf(args);
  const [group, verb, ...operands] = places.map((at) => args[at] ?? '');
  // What follows the image belongs to the container.
  const own = verb === 'create' ? args.slice(0, places[2]) : args;
  if (group !== 'service' || !WAITS.test(`${group} ${verb}`) || own.includes('--help')) return undefined;
  const named = verb === 'create' ? [takeFlag(own, /^--name(?:=(.*))?$/s).value || 'a new service'] : operands;
  // Scaling to 0 what is not there does no harm, like removing it.
  const names = named.filter((each) => !each.endsWith('=0')).map((each) => each.replace(/=.*/s, ''));
  // With a variable that is not set, the call names nothing.
  if (named.length === 0) names.push('a service with no name');
  return names.length > 0 ? { names, shownBy: /^POST (\/v[\d.]+)?\/services\//, verb: `service ${verb}` } : undefined;
}

/** The arguments with which the CLI does not wait for its rollouts. Undefined for any other command. */
export function detached(program: string, args: readonly string[]): string[] | undefined {
  const [groupAt = 0, verbAt = 0, firstAt = args.length] = operandsOf(args);
  const [group, verb] = [args[groupAt], args[verbAt]];
  if (!isDockerCli(program) || !WAITS.test(`${group} ${verb}`)) return undefined;
  // What follows the image belongs to the container.
  const end = verb === 'create' ? firstAt : args.length;
  const isOwn = (at: number): boolean => at > verbAt && at < end && !takesValue(args[at - 1] ?? '', group);
  const changed = args.map((arg, at) => (isOwn(at) ? arg.replace(DETACH_WITH_VALUE, '$1=true') : arg));
  // `stack deploy` waits only if it is told to, and before Docker 26 it has no such flag.
  return group === 'stack' ? changed : changed.toSpliced(verbAt + 1, 0, '--detach');
}

/** Where the words are that are neither flags nor their values. The CLI takes flags before and after them. */
function operandsOf(args: readonly string[]): number[] {
  const found: number[] = [];
  let isValue = false;
  for (const [at, arg] of args.entries()) {
    if (isValue) isValue = false;
    else if (arg === '--') return [...found, ...[...args.keys()].slice(at + 1)];
    else if (/^-./.test(arg)) isValue = takesValue(arg, found[0] === undefined ? undefined : args[found[0]]);
    else found.push(at);
  }
  return found;
}

function takesValue(flag: string, group: string | undefined): boolean {
  if (group === 'service') return /^(--[\w-]+|-[dqt]*\w)$/.test(flag) && !SERVICE_SWITCH.test(flag);
  return (group === undefined ? GLOBAL_TAKES_VALUE : STACK_TAKES_VALUE).test(flag);
}
