// How an API's own CLI finds its server, and how to point that CLI at a listener instead.
import type { Endpoint } from '../relay/endpoint.ts';
import type { ProxyRule } from '../relay/proxy-rules.ts';
import type { TlsFiles } from '../relay/tls.ts';
import type { Upstream, Verification } from '../relay/upstream.ts';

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

/** A command that `run` is about to start. */
export interface Command {
  readonly program: string;
  readonly args: readonly string[];
}

export interface Launch extends Command {
  readonly env: NodeJS.ProcessEnv;
  readonly listener: Endpoint;
  /** One for each of the target's `otherAddresses`. */
  readonly otherListeners: readonly Endpoint[];
  readonly upstream: Upstream;
  /** Present if a flag named the upstream, which may then be another server than the user's clients would find. */
  readonly givenUpstream?: Endpoint;
  /** A folder that only this user can open. It is removed when the command has ended. */
  readonly folder: string;
  readonly warn: (text: string) => void;
}

export interface Redirect {
  /** The variables to change. One that is undefined is removed. */
  readonly env: NodeJS.ProcessEnv;
  /** Replaces the command's arguments, if they name the server. */
  readonly args?: readonly string[];
  /** Present if the command's own arguments send it past the sidecar. It says what to type instead. */
  readonly bypass?: string;
  /** What to check if a flag asked for this front and the command never connects to it. */
  readonly ifUnused?: string;
  /** Asked at each new connection to the listener, which is closed unread if the answer is no. */
  readonly admit?: () => boolean;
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
  /** Sends to the listener the calls that are meant for its upstream. A call to another server must still get there. */
  redirect(launch: Launch): Redirect;
}

/** An empty variable is an unset one. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

export function bypassWarning(flag: string, front: string): string {
  return `${flag} sends this command past the sidecar; give that address to --${front}-upstream instead`;
}

/** The text as one word of a shell script. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
