// What a nomad command line says about a whole deploy.
import { isNomadCli } from '../clients.ts';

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
