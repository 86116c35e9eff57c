// What the command line knows about a front.
import type { Front, FrontContext } from '../../fronts/front.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import type { UpstreamOptions } from '../../relay/upstream.ts';
import type { Clients } from '../clients/clients.ts';
import { endpoint, path } from '../parsers.ts';
import type { Setting, Values } from '../setting.ts';

export interface FrontEntry {
  /** The start of its flags. */
  readonly name: string;
  readonly listen: Side;
  readonly upstream: Side;
  readonly clients: Clients;
  readonly overSsh?: UpstreamOptions['overSsh'];
  /** Its own settings, beyond addresses and certificates. */
  readonly settings: readonly Setting<unknown>[];
  /** Validates those settings. The function it returns imports the front, so that one not in use costs no memory. */
  configure(values: Values): (context: FrontContext) => Promise<Front>;
}

/** The settings of a listener or of an upstream. */
export interface Side {
  readonly address: Setting<Endpoint>;
  readonly schemes: readonly string[];
  /** For a listener, also where `serve` puts it when no flag does. */
  readonly example: string;
  readonly cert: Setting<string>;
  readonly key: Setting<string>;
  readonly ca: Setting<string>;
}

export function side(
  flag: `${string}-${'listen' | 'upstream'}`,
  schemes: readonly string[],
  example: string,
  help: string,
): Side {
  const listens = flag.endsWith('-listen');
  const file = (suffix: string, text: string): Setting<string> => ({
    flag: `${flag}-${suffix}`,
    placeholder: 'FILE',
    parse: path,
    help: text,
  });
  return {
    address: {
      flag,
      placeholder: 'URL',
      parse: endpoint(schemes, example),
      help: `${help} (${schemes.map((name) => `${name}://`).join(' ')})`,
    },
    schemes,
    example,
    cert: file('cert', listens ? "the listener's certificate" : 'the certificate to show the upstream'),
    key: file('key', "that certificate's key"),
    ca: file('ca', listens ? 'require client certificates from this CA' : "the CA of the upstream's certificate"),
  };
}

export function settingsOf(entry: FrontEntry): Setting<unknown>[] {
  return [entry.listen.address, entry.upstream.address, ...entry.settings, ...tlsSettingsOf(entry)];
}

export function tlsSettingsOf({ listen, upstream }: FrontEntry): Setting<unknown>[] {
  return [listen, upstream].flatMap(({ cert, key, ca }) => [cert, key, ca]);
}
