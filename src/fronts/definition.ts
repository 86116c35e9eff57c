// What a front tells the command line about itself: its flags, its clients' variables and how to load it.
// Every command imports every definition, so a definition must not import its front's code statically.
import type { Explainable } from '../clusters/explanation.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import type { HttpClient } from '../relay/http/client.ts';
import type { UpstreamOptions } from '../relay/upstream.ts';
import type { Cluster } from '../release/contract.ts';
import { endpoint, path } from '../settings/parsers.ts';
import type { Setting, Values } from '../settings/setting.ts';
import type { Clients, Command } from './clients.ts';
import type { Front, FrontContext } from './front.ts';
import type { Catalogue } from './shared/keep-paths.ts';

export interface FrontDefinition {
  /** The first word of its flags, and its name in logs. */
  readonly name: string;
  /** The kind of cluster behind it, which heads its settings in --help and in the manual. */
  readonly cluster: string;
  /**
   * Whether it starts without a flag: even at its CLI's default address, only if a variable of its CLI names an
   * upstream, or only if that variable is also there for Terraform or its like. A front that leaves this out starts
   * only when one of its own flags is given.
   */
  readonly autoStart?: 'default-address' | 'variable' | 'provisioner';
  readonly listen: EndpointSettings;
  readonly upstream: EndpointSettings;
  readonly clients: Clients;
  readonly overSsh?: UpstreamOptions['overSsh'];
  /** Present if it can take part in a whole deploy. Its Front then has `openCluster`. */
  readonly deploy?: DeployCommands;
  /** The fields that `--keep` can name in its specs. */
  readonly fields?: Catalogue;
  /** Its own settings, beyond addresses and certificates. Giving one starts this front. */
  readonly settings: readonly Setting<unknown>[];
  /** The settings that it shares with the other fronts of its cluster. Giving one starts no front. */
  readonly clusterSettings?: readonly Setting<unknown>[];
  /** Reads both kinds of setting, and throws a UsageError if they cannot be used. Only `run` has a command. */
  configure(values: Values, command?: Command): CreateFront;
}

/** What a front can tell from the command that `run` is given. */
export interface DeployCommands {
  /** Whether the program is this cluster's own CLI. */
  isClient(program: string): boolean;
  /** The lock that `--atomic` takes if none is named. */
  lockName?(program: string, args: readonly string[]): string | undefined;
  /** If the command is this cluster's CLI and would wait for its own rollout: arguments with which it does not. */
  detach(program: string, args: readonly string[]): readonly string[] | undefined;
  /** For the commands that need no proxy. It imports the cluster's code when it is called. */
  connect(client: HttpClient, values: Values): Promise<Connection>;
}

export interface Connection {
  readonly cluster: Cluster;
  /** What has this name, and what to suggest if nothing has. */
  findSubjects(name: string, deadline: AbortSignal): Promise<Explainable[]>;
}

/** Imports the front's code when it is called, so that a front that is not in use costs no memory. */
export type CreateFront = (context: FrontContext) => Promise<Front>;

/** The address and TLS settings of a listener or of an upstream. */
export interface EndpointSettings extends Omit<EndpointOptions, 'help'> {
  readonly address: Setting<Endpoint>;
  readonly cert: Setting<string>;
  readonly key: Setting<string>;
  readonly ca: Setting<string>;
}

interface EndpointOptions {
  readonly schemes: readonly string[];
  /** Shown in errors. For a listener, it is also where `serve` listens by default. */
  readonly example: string;
  readonly help: string;
}

export function listenSettings(front: string, options: EndpointOptions): EndpointSettings {
  const flag = `${front}-listen`;
  return {
    ...options,
    address: { ...addressSetting(flag, options), fallbackHelp: `private in run, else ${options.example}` },
    cert: fileSetting(`${flag}-cert`, "the listener's certificate, which turns TLS on"),
    key: fileSetting(`${flag}-key`, "the key of the listener's certificate"),
    ca: fileSetting(`${flag}-ca`, 'require client certificates from this CA'),
  };
}

export function upstreamSettings(front: string, options: EndpointOptions): EndpointSettings {
  const flag = `${front}-upstream`;
  return {
    ...options,
    address: { ...addressSetting(flag, options), fallbackHelp: "your CLI's" },
    cert: fileSetting(`${flag}-cert`, 'the certificate to show the upstream'),
    key: fileSetting(`${flag}-key`, 'the key of the certificate for the upstream'),
    ca: { ...fileSetting(`${flag}-ca`, "the CA of the upstream's certificate"), fallbackHelp: "the system's CAs" },
  };
}

/** The settings that start this front when one of them is given. */
export function ownSettingsOf(front: FrontDefinition): Setting<unknown>[] {
  return [front.listen.address, front.upstream.address, ...front.settings, ...tlsSettingsOf(front)];
}

export function tlsSettingsOf({ listen, upstream }: FrontDefinition): Setting<unknown>[] {
  return [listen.cert, listen.key, listen.ca, upstream.cert, upstream.key, upstream.ca];
}

function addressSetting(flag: string, { schemes, example, help }: EndpointOptions): Setting<Endpoint> {
  const prefixes = schemes.map((scheme) => `${scheme}://`).join(' ');
  return { flag, placeholder: 'URL', parse: endpoint(schemes, example), help: `${help} (${prefixes})` };
}

function fileSetting(flag: string, help: string): Setting<string> {
  return { flag, placeholder: 'FILE', parse: path, help };
}
