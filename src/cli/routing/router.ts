// Sends the command's calls for the guarded clusters to the sidecar, and no others. Variables do that for most clients,
// and shims for the CLIs, whose flags and files can outrank a variable.
import type { Command } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import { FRONTS } from '../../fronts/index.ts';
import { provisionerOf, PROVISIONERS } from '../../fronts/shared/provisioners.ts';
import { exempting } from '../../relay/proxy-rules.ts';
import { frontOfCli } from '../select-fronts.ts';
import { say } from '../terminal.ts';
import { routeCliCall } from './cli-call.ts';
import type { Decision, Detour, Guarded } from './decision.ts';
import { findMisroutedCall } from './misrouted.ts';
import { routeProvisionerCall } from './provisioner-call.ts';
import { type Route, ROUTES_VARIABLE, toEnv } from './route.ts';
import { installShims, type ShimCall, withoutShims } from './shims.ts';
import { routeSudoCall, routeSudoScript } from './sudo-call.ts';
import { parseSudo, SUDO_NAMES } from './sudo.ts';
import type { Traffic } from './traffic.ts';

const PROXY_VARIABLES = ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'NO_PROXY'].flatMap((name) => [
  name,
  name.toLowerCase(),
]);

export interface RouterOptions {
  readonly folder: string;
  readonly outerRoutes: Readonly<Record<string, Route>>;
  /** Present if the deploy is awaited. A part of it that cannot be guarded is then not started. */
  readonly traffic?: Traffic;
}

export class Router {
  /** By front, the last call of Terraform whose state that front holds. */
  readonly stateCalls = new Map<string, Command>();
  readonly #guarded: Guarded[];
  readonly #options: RouterOptions;
  readonly #said = new Set<string>();
  /** The value of ROUTES_VARIABLE. A call that has another one has passed an inner `run`. */
  #routes = '';

  constructor(guarded: readonly Guarded[], options: RouterOptions) {
    this.#guarded = [...guarded];
    this.#options = options;
  }

  /** Routes the command itself. `bypass` says why it will not pass through the sidecar, if that is known. */
  async start(command: ShimCall): Promise<{ call: ShimCall; bypass?: string }> {
    const { folder, outerRoutes, traffic } = this.#options;
    const env = { ...command.env };
    const routes = { ...outerRoutes };
    for (const { front, route } of this.#guarded) {
      routes[front.definition.name] = route;
      Object.assign(env, toEnv(route.isWithheld ? route.own : route.redirected));
      if (front.listen.transport === 'tcp') Object.assign(env, exempting(front.listen.host, env));
    }
    this.#routes = JSON.stringify(routes);
    env[ROUTES_VARIABLE] = this.#routes;
    const { call, detours } = await this.#decide({ ...command, env });
    const isCli = frontOfCli(parseSudo(command)?.command ?? command, env) !== undefined;
    const isFatal = ({ kind, deploys }: Detour): boolean =>
      kind === 'elsewhere' ? isCli : kind === 'unguardable' && deploys && traffic !== undefined;
    const bypass = detours.find(isFatal);
    for (const detour of detours) if (detour !== bypass) this.#note(detour);
    if (isCli) return { call, bypass: bypass?.sentence };

    const clis = FRONTS.filter((front) => traffic ?? this.#find(front)).flatMap(({ clients }) => clients.cli ?? []);
    const PATH = installShims({
      folder,
      names: [...clis.map(({ name }) => name), ...PROVISIONERS, ...SUDO_NAMES].filter((name) => name !== call.program),
      env: call.env,
      variables: [ROUTES_VARIABLE, 'HOME', ...PROXY_VARIABLES, ...FRONTS.flatMap(({ clients }) => clients.variables)],
      route: (inner, pid) => this.#route(inner, pid),
    });
    return { call: { ...call, env: { ...call.env, PATH } }, bypass: bypass?.sentence };
  }

  /** Asked at each new connection, which is closed unread if the answer is no. */
  admits(definition: FrontDefinition): boolean {
    const guarded = this.#find(definition);
    const program = guarded && findMisroutedCall(guarded);
    if (!program) return true;
    const name = definition.clients.cli?.name;
    this.#say(`refused ${JSON.stringify(program)}, which is meant for another server; call it as \`${name}\``);
    return false;
  }

  async #route(given: ShimCall, pid: number): Promise<ShimCall> {
    const { call, detours } = await this.#decide({ ...given, env: withoutShims(this.#options.folder, given.env) });
    const { traffic } = this.#options;
    const refusal = detours.find(({ kind, deploys }) => kind === 'unguardable' && deploys);
    if (traffic && refusal) {
      traffic.refused(refusal.sentence);
      throw new Error(`refused, since the deploy could not await or undo it: ${refusal.sentence}`);
    }
    for (const detour of detours) this.#note(detour);
    const command = parseSudo(given)?.command ?? given;
    const front = frontOfCli(command, given.env);
    const isOurs = detours.length === 0 && given.env[ROUTES_VARIABLE] === this.#routes;
    if (front && isOurs) traffic?.expectedWrites.started(front, command, pid);
    return { ...call, env: { ...call.env, PATH: given.env.PATH } };
  }

  async #decide(call: ShimCall): Promise<Decision> {
    const sudo = parseSudo(call);
    const command = sudo?.command ?? call;
    const definition = frontOfCli(command, call.env);
    const cli = definition?.clients.cli;
    const routes = call.env[ROUTES_VARIABLE];
    // An inner `run` has routed this call. Only a CLI that it did not take may still be meant for this one's cluster.
    if (sudo || !cli ? routes && routes !== this.#routes : routes === '') return { call, detours: [] };
    if (!definition || !cli) {
      if (sudo) return routeSudoScript(this.#guarded, call, sudo);
      if (!provisionerOf(call.program)) return { call, detours: [] };
      const decision = routeProvisionerCall(this.#guarded, call);
      for (const name of decision.backends) this.stateCalls.set(name, call);
      return decision;
    }
    this.#options.traffic?.clientStarts(definition.name);
    const guarded = this.#find(definition);
    if (!guarded) {
      const sentence = `a call of ${cli.name} is not guarded; give --${definition.upstream.address.flag}`;
      const detour = { front: definition.name, kind: 'unguardable', sentence, deploys: true } as const;
      return { call, detours: this.#options.traffic && cli.intent(command) === 'deploys' ? [detour] : [] };
    }
    if (cli.intent(command) === 'selects' && !sudo) this.#forgetStandIn(guarded);
    return sudo ? routeSudoCall(guarded, cli, call, sudo) : routeCliCall(guarded, cli, call);
  }

  /** A script that selects a context means that very server, and not the one that a flag put in place of the usual. */
  #forgetStandIn(guarded: Guarded): void {
    const { front, route } = guarded;
    if (route.own[front.definition.clients.variables[0]]) return;
    this.#guarded[this.#guarded.indexOf(guarded)] = { ...guarded, route: { ...route, standsInFor: undefined } };
  }

  #note({ front, kind, sentence, deploys }: Detour): void {
    const traffic = deploys ? this.#options.traffic : undefined;
    if (kind === 'unknown' && traffic) return traffic.expect(front, sentence);
    traffic?.wentElsewhere(front, sentence);
    this.#say(kind === 'unknown' ? sentence.replace(/\b(is|are) not guarded/, 'may not be guarded') : sentence);
  }

  #say(sentence: string): void {
    if (!this.#said.has(sentence)) say(sentence);
    this.#said.add(sentence);
  }

  #find(definition: FrontDefinition): Guarded | undefined {
    return this.#guarded.find(({ front }) => front.definition === definition);
  }
}
