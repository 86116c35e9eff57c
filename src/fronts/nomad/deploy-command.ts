// What a nomad command line says about a whole deploy.
import { unescape } from 'node:querystring';
import type { CliCaller } from '../../clusters/nomad/api.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { type Command, variable } from '../clients.ts';
import { isNomadCli, loginInAddress } from './clients.ts';

/** The commands that write a job and then follow its evaluation and deployment. */
const WAITING_COMMANDS = [
  'run',
  'stop',
  'job run',
  'job start',
  'job stop',
  'job revert',
  'job scale',
  'job dispatch',
  'job periodic force',
].map((command) => command.split(' '));

export function detach(program: string, args: readonly string[]): readonly string[] | undefined {
  const command = isNomadCli(program) && WAITING_COMMANDS.find((words) => words.every((word, at) => word === args[at]));
  if (!command) return undefined;
  // Go takes the last of a repeated flag, so a `-detach=false` must go.
  return [...command, '-detach', ...args.slice(command.length).filter((arg) => !/^--?detach(=|$)/.test(arg))];
}

/** Who the nomad CLI would be. `env` has the command's own flags as variables. */
export function cliCaller(env: NodeJS.ProcessEnv, givenUpstream: Endpoint | undefined, command?: Command): CliCaller {
  const args = command && isNomadCli(command.program) ? command.args : [];
  const setting = (name: string): string => flagValue(args, name) || variable(env, `NOMAD_${name.toUpperCase()}`) || '';
  const [token, namespace] = [setting('token'), setting('namespace')];
  const inAddress = loginInAddress(env, givenUpstream);
  const login = inAddress ? unescape(inAddress) : variable(env, 'NOMAD_HTTP_AUTH');
  const basic = login && Buffer.from(login.includes(':') ? login : `${login}:`).toString('base64');
  // `*` means every namespace to a list, and none can hold a variable.
  const isChosen = namespace !== '' && namespace !== '*';
  return {
    region: setting('region'),
    namespace: isChosen ? namespace : 'default',
    isChosen,
    headers: [...(token ? ['X-Nomad-Token', token] : []), ...(basic ? ['Authorization', `Basic ${basic}`] : [])],
  };
}

/** Go takes a flag with one dash or two, and its value after `=` or as the next argument. The last one counts. */
function flagValue(args: readonly string[], name: string): string | undefined {
  const pattern = new RegExp(`^--?${name}(?:=(.*))?$`, 's');
  const at = args.findLastIndex((arg) => pattern.test(arg));
  return at < 0 ? undefined : (pattern.exec(args[at] ?? '')?.[1] ?? args[at + 1]);
}
