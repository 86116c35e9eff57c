// `specgate run`: a private sidecar that lives as long as one command.
import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Span, SpanStatusCode } from '@opentelemetry/api';
import type { Launch, Redirect } from '../../fronts/clients.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { exempting } from '../../relay/proxy-rules.ts';
import type { Exit } from '../../release/command.ts';
import type { Values } from '../../settings/setting.ts';
import { createLogger, type Logger } from '../../telemetry/log.ts';
import { deployContext, traceHeaders } from '../../telemetry/propagation.ts';
import { startTelemetry, type Telemetry } from '../../telemetry/start.ts';
import { canStartEarly, startEarly } from '../early-start.ts';
import { type Config, readConfig } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { readReleaseOptions } from '../flags/release.ts';
import { GENERAL } from '../flags/table.ts';
import { selectRunFronts } from '../select-fronts.ts';
import { perUpstream, type Sidecar, startSidecar } from '../sidecar.ts';
import { flushStderr } from '../stderr.ts';
import { say } from '../terminal.ts';
import { VERSION } from '../version.ts';
import { type ChildOptions, runChild } from './run-child.ts';
import { shortlist } from '../../guard/paths.ts';
import { ownSettingsOf } from '../../fronts/definition.ts';

export type Invocation = Pick<Launch, 'program' | 'args' | 'folder'>;

export interface PrivateSidecar {
  readonly sidecar: Sidecar;
  readonly fronts: readonly FrontConfig[];
  /** Starts it at the first call. */
  readonly telemetry: () => Promise<Telemetry>;
  /** Why the command will not pass through the sidecar, if that is known. */
  readonly bypass: string | undefined;
  /** A warning for each front that the command was meant to use. It is taken out at the first connection. */
  readonly unusedFronts: ReadonlyMap<string, string>;
  /** Whether any client has connected so far, and a sentence for each write or call that a deploy could not guard. */
  readonly traffic: () => { readonly reached: boolean; readonly unguarded: readonly string[] };
  /** The root of a whole deploy's trace. */
  readonly span: Span | undefined;
  /** The command's environment, which sends its clients to the sidecar. */
  readonly env: NodeJS.ProcessEnv;
  /** The command's arguments, which no longer name the upstream. */
  readonly args: readonly string[];
}

export async function run(values: Values, program: string, args: readonly string[]): Promise<number> {
  const options = readReleaseOptions(values);
  const folder = mkdtempSync(join(tmpdir(), 'specgate-'));
  let exit: Exit;
  try {
    const invocation = { program, args, folder };
    const started = await startPrivateSidecar(values, invocation, options !== undefined);
    const start = (child: ChildOptions): Promise<Exit> => runCommand(program, child);
    if (options) {
      const { runAsRelease } = await import('./run-release.ts');
      exit = await runAsRelease(values, options, invocation, started, start);
    } else {
      exit = await start(started);
    }
    if (started.span) endSpan(started.span, exit);
    await started.sidecar.stop();
    for (const front of started.sidecar.fronts.values()) {
      for (const { text, fails } of (await front.checkAfterRun?.()) ?? []) {
        say(text);
        if (fails && exit === 0) exit = 1;
      }
    }
    for (const { name } of started.fronts.map(({ definition }) => definition)) {
      // A command that could not be started has already been reported.
      const unused = exit === 126 || exit === 127 ? undefined : started.unusedFronts.get(name);
      const warning = started.sidecar.fronts.get(name)?.warningAfterRun?.(program, args) ?? unused;
      if (warning) say(warning);
    }
    reportWrites(started.sidecar);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  // A shell stops its script at Ctrl-C only if the command really died of the signal, so `run` dies of it too.
  if (exit === 'SIGINT' || exit === 'SIGTERM' || exit === 'SIGHUP') {
    await flushStderr();
    process.removeAllListeners(exit);
    process.kill(process.pid, exit);
  }
  return exitCode(exit);
}

function exitCode(exit: Exit): number {
  return typeof exit === 'number' ? exit : 128 + constants.signals[exit];
}

function endSpan(span: Span, exit: Exit): void {
  span.setAttribute('process.exit.code', exitCode(exit));
  if (exit !== 0) span.setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}

async function startPrivateSidecar(
  values: Values,
  invocation: Invocation,
  isRelease: boolean,
): Promise<PrivateSidecar> {
  const config = readConfig(values);
  const redirects = new Map<string, Redirect>();
  const unusedFronts = new Map<string, string>();
  let reached = false;
  const fronts = selectRunFronts(values, invocation, isRelease, say).map((front) => ({
    ...front,
    // Without `run` the command would have sent the upstream's own name in Host, and a gateway may route by it.
    upstream: { ...front.upstream, ownHost: true },
    admit() {
      reached ||= front.definition.deploy !== undefined;
      unusedFronts.delete(front.definition.name);
      return redirects.get(front.definition.name)?.admit?.() ?? true;
    },
  }));
  const env = { ...values.env };
  // The logger is made before the command starts, since its first use of stderr changes a mode that they share.
  let { log, telemetry } = await prepareTelemetry(values, config);
  let span: Span | undefined;
  if (isRelease) {
    const started = await telemetry();
    span = started.tracer.startSpan('specgate.run', {}, started.parent);
    const parent = deployContext(span, started.parent);
    // A tool that traces itself then joins the deploy's trace too.
    const headers = traceHeaders(span, parent);
    if (headers) env.TRACEPARENT = headers.traceparent;
    telemetry = async () => ({ ...started, parent });
  }
  const sidecar =
    !isRelease && canStartEarly(config, fronts)
      ? await startEarly(config, fronts, log, telemetry)
      : await startSidecar(config, fronts, await telemetry());

  let { args } = invocation;
  for (const front of fronts) {
    const { definition, upstream } = front;
    const listenerOf = ({ name }: { name: string }): Endpoint =>
      definition.listen.address.parse(sidecar.urls[name] ?? '');
    const listener = listenerOf(definition);
    const otherListeners = perUpstream(front).slice(1).map(listenerOf);
    const givenUpstream = values.get(definition.upstream.address);
    const redirect = definition.clients.redirect({
      ...invocation,
      env,
      listener,
      otherListeners,
      upstream,
      givenUpstream,
      warn: say,
    });
    redirects.set(definition.name, redirect);
    Object.assign(env, redirect.env, listener.transport === 'tcp' && exempting(listener.host, env));
    args = redirect.args ?? args;
    if (!redirect.bypass && ownSettingsOf(definition).some((setting) => values.hasFlag(setting))) {
      const advice = redirect.ifUnused ?? 'The command may have an address of its own';
      unusedFronts.set(
        definition.name,
        `no request passed through the ${definition.name} front, so nothing was guarded. ${advice}`,
      );
    }
  }
  const bypass = [...redirects.values()].find((redirect) => redirect.bypass)?.bypass;
  if (bypass && !isRelease) say(bypass);
  return {
    sidecar,
    fronts,
    telemetry,
    env,
    args,
    bypass,
    unusedFronts,
    span,
    traffic: () => ({ reached, unguarded: [] }),
  };
}

async function prepareTelemetry(
  values: Values,
  config: Config,
): Promise<{ log: Logger; telemetry: () => Promise<Telemetry> }> {
  const exportersLog = await createLogger(config.logLevel, config.logFormat);
  // The command reports its own failed writes, so by default only the exporters' warnings are logged.
  const log = values.has(GENERAL.logLevel) ? exportersLog : exportersLog.child({}, { level: 'error' });
  const start = async (): Promise<Telemetry> => ({
    ...(await startTelemetry(exportersLog, VERSION, { scraped: Boolean(config.admin), inherit: true })),
    log,
  });
  let started: Promise<Telemetry> | undefined;
  return { log, telemetry: () => (started ??= start()) };
}

/** A command that cannot be started gets the exit code that a shell would give it. */
async function runCommand(program: string, child: ChildOptions): Promise<Exit> {
  try {
    return await runChild(program, child);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    say(`cannot run ${JSON.stringify(program)}: ${code === 'ENOENT' ? 'command not found' : code}`);
    return code === 'ENOENT' ? 127 : 126;
  }
}

function reportWrites({ writes }: Sidecar): void {
  if (writes.kept.size > 0) say(`kept the live value of ${shortlist([...writes.kept]).join(', ')}`);
  const { rebased, merged } = writes.saved;
  const saved = rebased + merged;
  if (saved === 0) return;
  const noun = saved === 1 ? 'write' : 'writes';
  say(`saved ${saved} ${noun} from a version conflict (${rebased} rebased, ${merged} merged)`);
}
