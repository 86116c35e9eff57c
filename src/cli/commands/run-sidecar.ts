// Starts the private sidecar of one `run`, and points the command at it.
import type { Socket } from 'node:net';
import type { Span } from '@opentelemetry/api';
import type { Command } from '../../fronts/clients.ts';
import { ownSettingsOf } from '../../fronts/definition.ts';
import type { Upstream } from '../../relay/upstream.ts';
import type { Refusal } from '../../release/contract.ts';
import type { Values } from '../../settings/setting.ts';
import type { Telemetry } from '../../telemetry/start.ts';
import { startDeployTrace, startRunTelemetry } from '../deploy-trace.ts';
import { readConfig } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import type { ReleaseOptions } from '../flags/release.ts';
import { commandEnv, findEnclosing, throughEnclosing } from '../routing/enclosing.ts';
import { planRoute, type RoutePlan } from '../routing/plan-route.ts';
import { Router } from '../routing/router.ts';
import { readScripts } from '../routing/scripts.ts';
import { Traffic } from '../routing/traffic.ts';
import { frontOfCli, isNamed, selectRunFronts } from '../select-fronts.ts';
import { type Sidecar, startSidecar } from '../sidecar.ts';
import { say } from '../terminal.ts';

/** The command, which for `sudo docker` is the docker call, and the folder of this `run`. */
export type Invocation = Command & { readonly folder: string };

export interface PrivateSidecar {
  readonly sidecar: Sidecar;
  readonly fronts: readonly FrontConfig[];
  readonly telemetry: Telemetry;
  /** Why the command will not pass through the sidecar, if that is known. */
  readonly bypass: string | undefined;
  /** Whether any request of a client has arrived, and a sentence for each write or call that a deploy could not guard. */
  readonly traffic: () => { readonly reached: boolean; readonly unguarded: readonly string[] };
  /** The calls that were to deploy something, and that their CLI gave up before any write. */
  readonly rejected: () => readonly Refusal[];
  /** What to tell the user once the sidecar has stopped, such as that a front was not used. */
  readonly warnings: () => string[];
  /** The root of a whole deploy's trace. */
  readonly span: Span | undefined;
  /** The command's environment, which sends its clients to the sidecar. */
  readonly env: NodeJS.ProcessEnv;
  /** The invocation's arguments, which no longer name the upstream. */
  readonly args: readonly string[];
}

/** `typed` is the command as the user gave it, with any sudo. */
export async function startPrivateSidecar(
  given: Values,
  typed: Command,
  invocation: Invocation,
  release: ReleaseOptions | undefined,
): Promise<PrivateSidecar> {
  const enclosing = findEnclosing(given.env, invocation);
  const values = given.withEnv(enclosing.env);
  const config = readConfig(values);
  const chosen = selectRunFronts(values, invocation, release !== undefined, say);
  const traffic = new Traffic();
  const connected = new Set<string>();
  let router: Router | undefined;
  const fronts = chosen.map((front) => {
    const { definition } = front;
    const through = (upstream: Upstream): Upstream =>
      throughEnclosing(enclosing, front, upstream, () => traffic.hasReached(definition.name));
    return {
      ...front,
      // Without `run` the command would have sent the upstream's own name in Host, and a gateway may route by it.
      upstream: {
        ...through(front.upstream),
        ownHost: true,
        actor: release?.wait && definition.deploy ? config.actor : undefined,
      },
      otherUpstreams: front.otherUpstreams.map(through),
      admit(socket: Socket) {
        connected.add(definition.name);
        if (definition.deploy) traffic.watch(definition, socket);
        return router?.admits(definition) ?? true;
      },
    };
  });
  const started = await startRunTelemetry(values, config);
  const { telemetry = started, span, traceEnv } = (release && startDeployTrace(started, 'specgate.run')) ?? {};
  const sidecar = await startSidecar(config, fronts, telemetry);
  if (release?.wait) {
    for (const front of sidecar.fronts.values()) front.refuseOutsideDeploy?.((sentence) => traffic.refused(sentence));
  }

  const env = { ...commandEnv(enclosing, given.env, chosen), ...traceEnv };
  const isCli = frontOfCli(invocation, env) !== undefined;
  const scripts = isCli ? [] : readScripts(typed, env);
  const outerRoutes = enclosing.routes;
  const surroundings = { values, command: { ...invocation, env }, scripts, urls: sidecar.urls, outerRoutes };
  const plans = chosen.map((front) => planRoute(front, surroundings));
  if (!isCli) for (const { warning } of plans) if (warning) say(warning);
  const { folder } = invocation;
  router = new Router(plans, { folder, outerRoutes, traffic: release?.wait ? traffic : undefined });
  const { call, bypass } = await router.start({ ...typed, env });
  if (bypass && !release) say(bypass);

  const { stateCalls } = router;
  const warningOf = (plan: RoutePlan): string | undefined => {
    const { definition } = plan.front;
    const { name } = definition;
    // A front that started unasked has something to say only if Terraform was to use it.
    const isAskedFor = definition.autoStart !== 'provisioner' || isNamed(definition, values);
    const command = isAskedFor ? invocation : stateCalls.get(name);
    const own = command && sidecar.fronts.get(name)?.warningAfterRun?.(command.program, command.args);
    return own ?? (bypass || connected.has(name) ? undefined : unusedWarning(plan, values));
  };
  return {
    sidecar,
    fronts,
    telemetry,
    env: call.env,
    args: call.args.slice(typed.args.length - invocation.args.length),
    bypass,
    span,
    traffic: () => ({ reached: traffic.hasReached(), unguarded: traffic.unguarded(release?.allowEmpty ?? false) }),
    rejected: () => traffic.expectedWrites.rejected(scripts),
    warnings: () => plans.flatMap((plan) => warningOf(plan) ?? []),
  };
}

function unusedWarning({ front: { definition }, redirect }: RoutePlan, values: Values): string | undefined {
  if (!ownSettingsOf(definition).some((setting) => values.hasFlag(setting))) return undefined;
  const advice = redirect.ifUnused ?? 'The command may have an address of its own';
  return `no request passed through the ${definition.name} front, so nothing was guarded. ${advice}`;
}
