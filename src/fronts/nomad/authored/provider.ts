// Tells whether a request under `run` comes from the Nomad provider of Terraform, OpenTofu or Pulumi.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { header, type RawHeaders } from '../../../relay/http/message.ts';
import { unlessThrown } from '../../../unless-thrown.ts';
import type { Command } from '../../clients.ts';
import { provisionerOf } from '../../shared/provisioners.ts';
import { isNomadCli } from '../clients.ts';

/** The plugin's file is named so, and then perhaps by its version. */
const PROVIDER = /(^|\/)(terraform-provider|pulumi-resource)-nomad[^/]*$/;

/**
 * The provider's reads are byte for byte those of the nomad CLI, since both use Nomad's Go client and neither names
 * itself. So in a script, a Go client counts as the provider for as long as the provider's process runs.
 */
export function isFromProvider(command: Command | undefined, headers: RawHeaders): boolean {
  if (!command || isNomadCli(command.program)) return false;
  if (provisionerOf(command.program)) return true;
  return (header(headers, 'user-agent') ?? '').startsWith('Go-http-client/') && isRunningUnderUs(PROVIDER);
}

interface Processes {
  readonly pids: readonly string[];
  programOf(pid: string): string;
  parentOf(pid: string): string | undefined;
}

/** Whether a process that `run` has started, directly or not, runs the provider or the nomad CLI that `program` matches. */
export function isRunningUnderUs(program: RegExp): boolean {
  try {
    const processes = process.platform === 'linux' ? fromProc() : fromPs();
    return processes.pids.some((pid) => program.test(processes.programOf(pid)) && isDescendant(pid, processes));
  } catch {
    // Without a list of processes the request gets the live index, as it would from Nomad.
    return false;
  }
}

function isDescendant(pid: string, processes: Processes): boolean {
  const seen = new Set<string>();
  for (let at = processes.parentOf(pid); at !== undefined && !seen.has(at); at = processes.parentOf(at)) {
    if (at === String(process.pid)) return true;
    seen.add(at);
  }
  return false;
}

function fromProc(): Processes {
  // A read throws if the process has ended, or is another user's.
  const read = (pid: string, file: string): string =>
    unlessThrown(() => readFileSync(`/proc/${pid}/${file}`, 'latin1')) ?? '';
  return {
    pids: readdirSync('/proc').filter((name) => /^\d+$/.test(name)),
    // Linux cuts `comm` to 15 characters, but unlike `cmdline` it can be read while a process is stuck.
    programOf: (pid) =>
      (/^(terraform-|pulumi-|nomad)/.test(read(pid, 'comm')) && read(pid, 'cmdline').split('\0')[0]) || '',
    parentOf: (pid) => /^PPid:\s*(\d+)/m.exec(read(pid, 'status'))?.[1],
  };
}

function fromPs(): Processes {
  const table = execFileSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid=', '-o', 'comm='], { timeout: 2_000 }).toString();
  const rows = new Map([...table.matchAll(/^ *(\d+) +(\d+) +(.*)$/gm)].map((row) => [row[1] ?? '', row]));
  return {
    pids: [...rows.keys()],
    programOf: (pid) => rows.get(pid)?.[3] ?? '',
    parentOf: (pid) => rows.get(pid)?.[2],
  };
}
