// What the Nomad front offers to a whole deploy.
import { unescape } from 'node:querystring';
import type { DeployTarget } from '../../../release/contract.ts';
import { type Launch, variable } from '../../clients.ts';
import { isNomadCli, loginInAddress } from '../clients.ts';
import type { NomadContext, NomadOptions } from '../context.ts';
import type { Caller } from './api.ts';
import { detach } from './command.ts';
import { NomadJournal } from './journal.ts';
import { DeployLocks } from './locks.ts';

type Command = Pick<Launch, 'program' | 'args'>;

export function deployTarget(nomad: NomadContext, cli: NomadOptions['cli'], command?: Command): DeployTarget {
  return {
    locks: new DeployLocks(nomad.pools.variables, callerOf(cli, command)),
    detach,
    track(tracking) {
      nomad.journal = new NomadJournal(nomad, tracking, () => Promise.resolve());
      return nomad.journal;
    },
  };
}

/** Who the nomad CLI would be. As there, a flag wins over its variable. */
export function callerOf({ env, givenUpstream }: NomadOptions['cli'], command: Command | undefined): Caller {
  const args = command && isNomadCli(command.program) ? command.args : [];
  const setting = (name: string): string => flagValue(args, name) || variable(env, `NOMAD_${name.toUpperCase()}`) || '';
  const token = setting('token');
  const inAddress = loginInAddress(env, givenUpstream);
  const login = inAddress ? unescape(inAddress) : variable(env, 'NOMAD_HTTP_AUTH');
  const basic = login && Buffer.from(login.includes(':') ? login : `${login}:`).toString('base64');
  const namespace = setting('namespace');
  return {
    region: setting('region'),
    // `*` means every namespace to a list, and none can hold a variable.
    namespace: namespace === '' || namespace === '*' ? 'default' : namespace,
    headers: [...(token ? ['X-Nomad-Token', token] : []), ...(basic ? ['Authorization', `Basic ${basic}`] : [])],
  };
}

/** Go takes a flag with one dash or two, and its value after `=` or as the next argument. The last one counts. */
function flagValue(args: readonly string[], name: string): string | undefined {
  const pattern = new RegExp(`^--?${name}(?:=(.*))?$`, 's');
  const at = args.findLastIndex((arg) => pattern.test(arg));
  return at < 0 ? undefined : (pattern.exec(args[at] ?? '')?.[1] ?? args[at + 1]);
}
