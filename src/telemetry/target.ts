// Where one signal is exported: the OTEL_EXPORTER_OTLP_ variables, each for that signal or else for all.
import { readFileSync } from 'node:fs';
import { oneOf } from '../settings/parsers.ts';
import { isTrue, pairs, refuse, type Variables, whole } from './variables.ts';

export type Signal = 'traces' | 'metrics';

export interface Target {
  readonly signal: Signal;
  readonly protocol: 'http/protobuf' | 'grpc';
  /** It may hold credentials. Show only its origin. */
  readonly url: URL;
  readonly timeoutMs?: number;
  readonly compression?: 'gzip' | 'none';
  readonly tls: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer };
}

/** Undefined if the signal is off, has no endpoint, or would go to the wrong place or without its credentials. */
export function readTarget(variables: Variables, signal: Signal): Target | undefined {
  const own = (suffix: string): string => `OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${suffix}`;
  const either = (suffix: string): string[] => [own(suffix), `OTEL_EXPORTER_OTLP_${suffix}`];
  return variables.unless(`${signal} are not exported`, () => {
    if (variables.strict(either('ENDPOINT'), String) === undefined) return undefined;
    if (variables.strict(`OTEL_${signal.toUpperCase()}_EXPORTER`, namesOtlp) === false) return undefined;
    const protocol = variables.get(either('PROTOCOL'), oneOf(['http/protobuf', 'grpc'])) ?? 'http/protobuf';
    const bare = protocol === 'grpc' ? (variables.get(either('INSECURE'), isTrue) ? 'http://' : 'https://') : '';
    const url =
      variables.strict(own('ENDPOINT'), (text) => address(text, bare)) ??
      variables.strict('OTEL_EXPORTER_OTLP_ENDPOINT', (text) => address(text, bare, `/v1/${signal}`));
    for (const name of either('HEADERS')) variables.strict(name, checkHeaders);
    const [ca, cert, key] = ['CERTIFICATE', 'CLIENT_CERTIFICATE', 'CLIENT_KEY'].map((suffix) =>
      variables.strict(either(suffix), file),
    );
    if (!cert !== !key) refuse('OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together');
    const timeoutMs = variables.get(either('TIMEOUT'), whole('milliseconds'));
    const compression = variables.get(either('COMPRESSION'), oneOf(['gzip', 'none']));
    return url && { signal, protocol, url, timeoutMs, compression, tls: { ca, cert, key } };
  });
}

/** `prometheus` asks for what the admin listener serves anyway. */
function namesOtlp(text: string): boolean {
  const names = text.toLowerCase().split(/\s*,\s*/);
  if (names.includes('otlp')) return true;
  return names.every((name) => name === 'none' || name === 'prometheus') ? false : refuse('type otlp or none');
}

/** Only gRPC may leave out the scheme, and `bare` is what it then means. */
function address(text: string, bare: string, path?: string): URL {
  const full = text.includes('://') ? text : bare + text;
  if (!/^https?:\/\//i.test(full) || !URL.canParse(full)) refuse('type a URL such as http://collector:4318');
  const url = new URL(full);
  if (path) url.pathname = url.pathname.replace(/\/*$/, path);
  return url;
}

/** The exporters read the headers themselves. They would drop a bad one in silence, or quote it in an error. */
function checkHeaders(text: string): void {
  if (text.includes(';')) refuse('separate headers with commas (write a semicolon in a value as %3B)');
  const bad = pairs(text).findIndex(([name, value]) => !/^[\w.-]+$/.test(name) || !/^[ -~]+$/.test(value));
  if (bad >= 0) refuse(`entry ${bad + 1} is not name=value in printable ASCII`);
}

function file(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    return refuse(`type the path of a PEM file that can be read (${(error as NodeJS.ErrnoException).code})`);
  }
}
