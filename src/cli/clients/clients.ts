// How an API's own CLI finds its server, and how to point that CLI at a listener instead.
import type { Endpoint } from '../../relay/endpoint.ts';
import type { TlsFiles } from '../../relay/tls.ts';
import type { Verification } from '../../relay/upstream.ts';

export interface Found {
  /** As the upstream's flag would take it. */
  readonly address: string;
  /** The variable or file that named it. Absent if it is only the CLI's default. */
  readonly source?: string;
  /** Present if the CLI would speak TLS. */
  readonly tls?: TlsFiles & Verification;
}

export interface Clients {
  /** Whether the CLI's default address is taken when nothing names this front. */
  readonly usual: boolean;
  /** Throws an Error that says what is wrong with the user's set-up. */
  find(env: NodeJS.ProcessEnv): Found;
  /** The variables to change. One that is undefined is removed. */
  point(listener: Endpoint, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv;
  /** The argument, if any, with which this command would go to a server of its own. */
  bypass(program: string, args: readonly string[]): string | undefined;
}

/** An empty variable is an unset one. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

export function unset(names: readonly string[]): NodeJS.ProcessEnv {
  return Object.fromEntries(names.map((name) => [name, undefined]));
}
