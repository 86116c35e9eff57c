// What the Nomad front offers to a whole deploy.
import { unescape } from 'node:querystring';
import type { DeployTarget } from '../../../release/contract.ts';
import { type Launch, variable } from '../../clients.ts';
import { isNomadCli, loginInAddress } from '../clients.ts';
import type { NomadContext, NomadOptions } from '../context.ts';
import type { Address } from '../identify-job.ts';
import { SideReads } from '../side-reads.ts';
import type { Caller } from './api.ts';
import { detach } from './command.ts';
import { NomadJournal } from './journal.ts';
import { LockVariables } from './lock-variables.ts';
import { DeployLocks } from './locks.ts';

type Command = Pick<Launch, 'program' | 'args'>;

export function deployTarget(nomad: NomadContext, cli: NomadOptions['cli'], command?: Command): DeployTarget {
  const caller = callerOf(cli, command);
  const storeOf = (each: Caller, isChosen = true): DeployLocks =>
    new DeployLocks(new LockVariables(nomad.pools.variables, each), isChosen);
  return {
    locks: storeOf(caller, !['', '*'].includes(settingOf('namespace', cli, command))),
    detach,
    track(tracking) {
      const lockFor = async (address: Address): Promise<void> => {
        const region = await lockRegion(nomad, caller, address);
        await tracking.lockIn(storeOf({ region, namespace: address.job.namespace, headers: address.headers }));
      };
      nomad.journal = new NomadJournal(nomad, tracking, lockFor);
      return nomad.journal;
    },
  };
}

/** The agent's own region may be named or left out. It gets one spelling, or a deploy would wait for its own lock. */
async function lockRegion(nomad: NomadContext, caller: Caller, address: Address): Promise<string> {
  if (address.job.region === caller.region) return caller.region;
  const clusterOf = async (region: string): Promise<string> => {
    const reads = new SideReads(nomad.pools.writes, nomad, { ...address, job: { ...address.job, region } });
    return (await nomad.regions.object(reads, 'job')).cluster;
  };
  const cluster = await clusterOf(address.job.region);
  if (cluster === (await clusterOf(caller.region))) return caller.region;
  return cluster === (await clusterOf('')) ? '' : address.job.region;
}

/** Who the nomad CLI would be. */
export function callerOf(cli: NomadOptions['cli'], command: Command | undefined): Caller {
  const { env, givenUpstream } = cli;
  const setting = (name: string): string => settingOf(name, cli, command);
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

/** As in the CLI, a flag wins over its variable. */
function settingOf(name: string, { env }: NomadOptions['cli'], command: Command | undefined): string {
  const args = command && isNomadCli(command.program) ? command.args : [];
  return flagValue(args, name) || variable(env, `NOMAD_${name.toUpperCase()}`) || '';
}

/** Go takes a flag with one dash or two, and its value after `=` or as the next argument. The last one counts. */
function flagValue(args: readonly string[], name: string): string | undefined {
  const pattern = new RegExp(`^--?${name}(?:=(.*))?$`, 's');
  const at = args.findLastIndex((arg) => pattern.test(arg));
  return at < 0 ? undefined : (pattern.exec(args[at] ?? '')?.[1] ?? args[at + 1]);
}
