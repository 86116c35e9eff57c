// How an API's own CLI finds its server, and how to point that CLI at a listener instead.
import type { Json } from '../json/value.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import type { ProxyRule } from '../relay/proxy-rules.ts';
import type { TlsFiles } from '../relay/tls.ts';
import type { Verification } from '../relay/upstream.ts';

export interface ClientTarget {
  /** As the upstream's flag would take it. */
  readonly address: string;
  /** Further servers of the same cluster, among which the CLI chooses by itself. */
  readonly otherAddresses?: readonly string[];
  /** The flag, variable or file that named it. Absent if it is only the CLI's default. */
  readonly source?: string;
  /** Present if the CLI would speak TLS. */
  readonly tls?: TlsFiles & Verification;
}

/** A command that `run` is about to start, or one call within it. */
export interface Command {
  readonly program: string;
  readonly args: readonly string[];
  /** Absent if it is this process's own. */
  readonly cwd?: string;
}

export interface Launch extends Command {
  /** As it would be without `run`. */
  readonly env: NodeJS.ProcessEnv;
  readonly listener: Endpoint;
  /** One for each of the target's `otherAddresses`. */
  readonly otherListeners: readonly Endpoint[];
  /** Present if a flag named the upstream, which may then be another server than the user's clients would find. */
  readonly givenUpstream?: Endpoint;
}

export interface Redirect {
  /** The variables to change. One that is undefined is removed. */
  readonly env: NodeJS.ProcessEnv;
  /** Replaces the call's arguments, if they name the server. */
  readonly args?: readonly string[];
  /** Says which clients these variables leave unguarded. */
  readonly warning?: string;
  /** What to check if a flag asked for this front and the command never connects to it. */
  readonly ifUnused?: string;
}

/**
 * A `local` call reaches no server, and nor does one that `selects` the server of later calls. A call that `deploys`
 * changes what a whole deploy answers for.
 */
export type Intent = 'local' | 'selects' | 'reads' | 'writes' | 'deploys';

/** What one call is to deploy. The CLI may give up on that without a word to the server. */
export interface ExpectedWrite {
  /** A stack, a job file, or the services or job that the call names. Each takes one request. */
  readonly names: readonly string[];
  /** Matches the method and target of a request that the CLI makes only once it has accepted its input. */
  readonly shownBy: RegExp;
  /** The subcommand, such as `service update`, if the call names its object and deploys no file. */
  readonly verb?: string;
}

/** An API's own command-line client. */
export interface Cli {
  /** Its name on PATH. */
  readonly name: string;
  is(program: string, env: NodeJS.ProcessEnv): boolean;
  intent(call: Command): Intent;
  /** Undefined if this call may succeed without writing a service or job. */
  expectedWrite?(call: Command): ExpectedWrite | undefined;
  /** Sends one call to the listener, whatever server its flags and variables name. */
  guard(launch: Launch): Redirect;
  /** The arguments with this address in place of any other, for a call that no variable reaches. */
  withAddress?(args: readonly string[], address: string): string[];
  /** Present if files in a user's home can choose the server, and the address variable outranks them. */
  readonly contexts?: {
    /** Matches a script that chooses a context for more than one call of the CLI. */
    readonly chosenBy: RegExp;
    isChosen(env: NodeJS.ProcessEnv): boolean;
    /** The arguments with which the CLI prints where it would send this call. Undefined if the call itself says so. */
    addressQuery(args: readonly string[]): string[] | undefined;
  };
}

/** How Terraform's and Pulumi's provider for this API is configured. */
export interface Provider {
  readonly name: string;
  /** The settings that outrank the variables. The first holds an address. */
  readonly settings: readonly string[];
  /** The resource that a whole deploy answers for. */
  readonly resource: string;
}

export interface Clients {
  /**
   * The server that the CLI would use, also by its own flags if `command` is that CLI. Throws an Error that says what is
   * wrong with the user's set-up.
   */
  findTarget(env: NodeJS.ProcessEnv, command?: Command): ClientTarget;
  /** How the CLI chooses a proxy. Absent if it uses none. */
  proxyRule?(env: NodeJS.ProcessEnv, command?: Command): ProxyRule;
  /** The CLI's TLS set-up, if it also applies to an upstream that a flag names. It may throw, as `findTarget` does. */
  tlsForGiven?(env: NodeJS.ProcessEnv, given: Endpoint): ClientTarget['tls'];
  /** The variables that send to the listener every client that would have reached its upstream. */
  redirect(launch: Launch): Redirect;
  /** Every variable that `findTarget` reads or `redirect` changes. The first holds the address. */
  readonly variables: readonly [string, ...string[]];
  readonly cli?: Cli;
  /** Matches the target of a write that deploys, and not that of a build or a plan. */
  readonly deployTargets?: RegExp;
  readonly provider?: Provider;
  /** The Terraform backend whose locks this front guards. */
  readonly backend?: string;
  /** Names the cluster behind any of its addresses, from replies that need no token. Undefined if they do not. */
  clusterId?(get: (path: string) => Promise<Json | undefined>): Promise<string | undefined>;
}

/** An empty variable is an unset one. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

/** The text as one word of a shell script. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
