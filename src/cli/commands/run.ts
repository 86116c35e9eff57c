// `specgate run`: a private sidecar that lives as long as one command.
import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Launch, Redirect } from '../../fronts/clients.ts';
import type { Values } from '../../settings/setting.ts';
import { createLogger } from '../../telemetry/log.ts';
import { startTelemetry, type Telemetry } from '../../telemetry/start.ts';
import { type Config, readConfig } from '../flags/config.ts';
import { GENERAL } from '../flags/table.ts';
import { selectRunFronts } from '../select-fronts.ts';
import { type Sidecar, startSidecar } from '../sidecar.ts';
import { VERSION } from '../version.ts';
import { type Exit, runChild } from './run-child.ts';

type Invocation = Pick<Launch, 'program' | 'args' | 'folder'>;

interface PrivateSidecar {
  readonly sidecar: Sidecar;
  /** The command's environment, which sends its clients to the sidecar. */
  readonly env: NodeJS.ProcessEnv;
}

export async function run(values: Values, program: string, args: readonly string[]): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), 'specgate-'));
  let exit: Exit;
  try {
    const { sidecar, env } = await startPrivateSidecar(values, { program, args, folder });
    exit = await runCommand(program, args, env);
    await sidecar.stop();
    reportSavedWrites(sidecar);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  if (typeof exit === 'number') return exit;
  // A shell stops its script at Ctrl-C only if the command really died of the signal, so `run` dies of it too.
  if (exit === 'SIGINT' || exit === 'SIGTERM' || exit === 'SIGHUP') {
    process.removeAllListeners(exit);
    process.kill(process.pid, exit);
  }
  return 128 + constants.signals[exit];
}

async function startPrivateSidecar(values: Values, invocation: Invocation): Promise<PrivateSidecar> {
  const config = readConfig(values);
  const redirects = new Map<string, Redirect>();
  const fronts = selectRunFronts(values, invocation.folder, say).map((front) => ({
    ...front,
    // Without `run` the command would have sent the upstream's own name in Host, and a gateway may route by it.
    upstream: { ...front.upstream, ownHost: true },
    admit: () => redirects.get(front.definition.name)?.admit?.() ?? true,
  }));
  const sidecar = await startSidecar(config, fronts, await startRunTelemetry(values, config));

  const env = { ...values.env };
  for (const { definition } of fronts) {
    const listener = definition.listen.address.parse(sidecar.urls[definition.name] ?? '');
    const givenUpstream = values.get(definition.upstream.address);
    const redirect = definition.clients.redirect({ ...invocation, env, listener, givenUpstream, warn: say });
    redirects.set(definition.name, redirect);
    Object.assign(env, redirect.env);
  }
  return { sidecar, env };
}

async function startRunTelemetry(values: Values, config: Config): Promise<Telemetry> {
  const log = await createLogger(config.logLevel, config.logFormat);
  const telemetry = await startTelemetry(log, VERSION, { scraped: Boolean(config.admin), inherit: true });
  if (values.has(GENERAL.logLevel)) return telemetry;
  // The command reports its own failed writes, so by default only the exporters' warnings are logged.
  return { ...telemetry, log: log.child({}, { level: 'error' }) };
}

/** A command that cannot be started gets the exit code that a shell would give it. */
async function runCommand(program: string, args: readonly string[], env: NodeJS.ProcessEnv): Promise<Exit> {
  try {
    return await runChild(program, args, env);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    say(`cannot run ${JSON.stringify(program)}: ${code === 'ENOENT' ? 'command not found' : code}`);
    return code === 'ENOENT' ? 127 : 126;
  }
}

function reportSavedWrites({ writes }: Sidecar): void {
  const { rebased, merged } = writes.saved;
  const saved = rebased + merged;
  if (saved === 0) return;
  const noun = saved === 1 ? 'write' : 'writes';
  say(`saved ${saved} ${noun} from a version conflict (${rebased} rebased, ${merged} merged)`);
}

function say(text: string): void {
  process.stderr.write(`specgate: ${text}\n`);
}
