// `specgate run`: a private sidecar that lives as long as one command.
import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLogger } from '../telemetry/log.ts';
import { startTelemetry } from '../telemetry/telemetry.ts';
import { runChild } from './child.ts';
import { privateFronts } from './choose.ts';
import type { Redirect } from './clients/clients.ts';
import { RUN_FOLLOW, RUN_LOG_LEVEL, readConfig } from './config.ts';
import type { Values } from './setting.ts';
import { startSidecar } from './sidecar.ts';
import { VERSION } from './version.ts';

const say = (text: string): void => void process.stderr.write(`specgate: ${text}\n`);

export async function run(values: Values, program: string, args: readonly string[]): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), 'specgate-'));
  let end: number | NodeJS.Signals;
  try {
    end = await runGuarded(values, folder, program, args);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  if (typeof end === 'number') return end;
  // A shell stops its script at Ctrl-C only if the command really died of it.
  if (end === 'SIGINT' || end === 'SIGTERM' || end === 'SIGHUP') process.removeAllListeners(end).kill(process.pid, end);
  return 128 + constants.signals[end];
}

async function runGuarded(
  values: Values,
  folder: string,
  program: string,
  args: readonly string[],
): Promise<number | NodeJS.Signals> {
  const config = { ...readConfig(values), follow: values.get(RUN_FOLLOW) };
  const redirects = new Map<string, Redirect>();
  // The command would have sent the upstream's own name, and a gateway may route by it.
  const fronts = privateFronts(values, folder, say).map((front) => ({
    ...front,
    upstream: { ...front.upstream, ownHost: true },
    admit: () => redirects.get(front.entry.name)?.admit?.() ?? true,
  }));
  const quiet = !values.has(RUN_LOG_LEVEL);
  const log = await createLogger(quiet ? 'warn' : config.logLevel, config.logFormat);
  const telemetry = await startTelemetry(log, VERSION, { scraped: Boolean(config.admin), inherit: true });
  const sidecar = await startSidecar(config, fronts, {
    ...telemetry,
    log: quiet ? log.child({}, { level: 'error' }) : log,
  });

  const env = { ...values.env };
  for (const { entry } of fronts) {
    const listener = entry.listen.address.parse(sidecar.urls[entry.name] ?? '');
    const givenUpstream = values.get(entry.upstream.address);
    const redirect = entry.clients.point({ program, args, env, listener, givenUpstream, folder, warn: say });
    redirects.set(entry.name, redirect);
    Object.assign(env, redirect.env);
  }
  const end = await runChild(program, args, env).catch(({ code }: NodeJS.ErrnoException) => {
    say(`cannot run ${JSON.stringify(program)}: ${code === 'ENOENT' ? 'command not found' : code}`);
    return code === 'ENOENT' ? 127 : 126;
  });
  await sidecar.stop();

  const { rebased, merged } = sidecar.writes.saved;
  const saved = rebased + merged;
  if (saved > 0)
    say(
      `saved ${saved} ${saved === 1 ? 'write' : 'writes'} from a version conflict (${rebased} rebased, ${merged} merged)`,
    );
  return end;
}
