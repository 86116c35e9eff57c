// The standard OTEL_ variables, read once. The SDK packages in use leave most of them to the program.
// Other programs share these variables, so a bad one is named in the log and is never fatal.
import type { Resource } from '@opentelemetry/resources';
import { readFileSync } from 'node:fs';
import { oneOf } from '../settings/parsers.ts';
import type { Logger } from './log.ts';

const ROOT_SAMPLERS = ['always_on', 'always_off', 'traceidratio'];
const SAMPLERS = [...ROOT_SAMPLERS, ...ROOT_SAMPLERS.map((name) => `parentbased_${name}`)];
const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const;
/** The longest that Node's timers take, which is 24 days. */
const NO_LIMIT_MS = 2 ** 31 - 1;

export type Signal = 'traces' | 'metrics' | 'logs';

/** Where one signal is exported. */
export interface Target {
  readonly signal: Signal;
  readonly protocol: (typeof PROTOCOLS)[number];
  /** It may hold credentials. Show only its origin. */
  readonly url: URL;
  readonly timeoutMs?: number;
  readonly compression?: 'gzip' | 'none';
  readonly tls: { readonly ca?: Buffer; readonly cert?: Buffer; readonly key?: Buffer };
}

export interface TraceSettings {
  readonly target: Target;
  /** The share of traces to record. With `parentBased`, of those that start here. Absent if no sampler was named. */
  readonly sampler?: { readonly ratio: number; readonly parentBased: boolean };
  readonly batch: Batch;
}

export interface LogSettings {
  readonly target: Target;
  readonly batch: Batch;
}

/** How spans or log records queue for export. */
export interface Batch {
  readonly scheduledDelayMillis: number | undefined;
  readonly exportTimeoutMillis: number | undefined;
  readonly maxQueueSize: number;
  readonly maxExportBatchSize: number;
}

export interface MetricSettings {
  readonly target: Target;
  readonly intervalMs: number;
  readonly timeoutMs: number;
}

export interface TelemetrySettings {
  readonly disabled: boolean;
  readonly resource: Readonly<Record<string, string>>;
  readonly traces?: TraceSettings;
  readonly metrics?: MetricSettings;
  readonly logs?: LogSettings;
  /** One line for each variable that could not be used. */
  readonly problems: readonly string[];
}

export function readTelemetrySettings(env: NodeJS.ProcessEnv): TelemetrySettings {
  const variables = new Variables(env);
  if (variables.get('OTEL_SDK_DISABLED', isTrue)) return { disabled: true, resource: {}, problems: [] };
  const resource = Object.fromEntries(variables.get('OTEL_RESOURCE_ATTRIBUTES', pairs) ?? []);
  resource['service.name'] = variables.get('OTEL_SERVICE_NAME', String) ?? (resource['service.name'] || 'specgate');
  const traces = readTraces(variables);
  const metrics = readMetrics(variables);
  const logTarget = readTarget(variables, 'logs');
  const logs = logTarget && { target: logTarget, batch: readBatch(variables, 'OTEL_BLRP', 'records') };
  return { disabled: false, resource, traces, metrics, logs, problems: [...variables.problems] };
}

function readTraces(variables: Variables): TraceSettings | undefined {
  const target = readTarget(variables, 'traces');
  if (!target) return undefined;
  return { target, sampler: readSampler(variables), batch: readBatch(variables, 'OTEL_BSP', 'spans') };
}

function readSampler(variables: Variables): TraceSettings['sampler'] {
  const name = variables.get('OTEL_TRACES_SAMPLER', oneOf(SAMPLERS));
  if (!name) return undefined;
  const share = name.endsWith('traceidratio') ? variables.get('OTEL_TRACES_SAMPLER_ARG', ratio) : undefined;
  return { ratio: name.endsWith('always_off') ? 0 : (share ?? 1), parentBased: name.startsWith('parent') };
}

function readBatch(variables: Variables, prefix: string, unit: string): Batch {
  return {
    scheduledDelayMillis: variables.get(`${prefix}_SCHEDULE_DELAY`, wholeNumber('milliseconds', 0)),
    exportTimeoutMillis: variables.get(`${prefix}_EXPORT_TIMEOUT`, timeout),
    maxQueueSize: variables.get(`${prefix}_MAX_QUEUE_SIZE`, wholeNumber(unit)) ?? 2048,
    maxExportBatchSize: variables.get(`${prefix}_MAX_EXPORT_BATCH_SIZE`, wholeNumber(unit)) ?? 512,
  };
}

function readMetrics(variables: Variables): MetricSettings | undefined {
  const target = readTarget(variables, 'metrics');
  if (!target) return undefined;
  const intervalMs = variables.get('OTEL_METRIC_EXPORT_INTERVAL', wholeNumber('milliseconds')) ?? 60_000;
  const timeoutMs = variables.get('OTEL_METRIC_EXPORT_TIMEOUT', timeout) ?? 30_000;
  return { target, intervalMs, timeoutMs: Math.min(timeoutMs, intervalMs) };
}

/** Undefined if the signal is off, or would go to the wrong place or without its credentials. */
function readTarget(variables: Variables, signal: Signal): Target | undefined {
  const own = (suffix: string): string => `OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${suffix}`;
  const either = (suffix: string): string[] => [own(suffix), `OTEL_EXPORTER_OTLP_${suffix}`];
  return variables.unless(`${signal} are not exported`, () => {
    const exporter = `OTEL_${signal.toUpperCase()}_EXPORTER`;
    // With no endpoint, only a variable that asks for OTLP in so many words turns the export on.
    const isAddressed = variables.strict(either('ENDPOINT'), String) !== undefined;
    if (!isAddressed && !variables.strict(exporter, (text) => exporterNames(text).includes('otlp'))) return undefined;
    if (variables.strict(exporter, namesOtlp) === false) return undefined;
    const protocol = variables.get(either('PROTOCOL'), oneOf(PROTOCOLS)) ?? 'http/protobuf';
    let defaultScheme = '';
    if (protocol === 'grpc') defaultScheme = variables.get(either('INSECURE'), isTrue) ? 'http://' : 'https://';
    const url =
      variables.strict(own('ENDPOINT'), (text) => address(text, defaultScheme)) ??
      variables.strict('OTEL_EXPORTER_OTLP_ENDPOINT', (text) => address(text, defaultScheme, `/v1/${signal}`)) ??
      new URL(protocol === 'grpc' ? 'http://localhost:4317' : `http://localhost:4318/v1/${signal}`);
    for (const name of either('HEADERS')) variables.strict(name, checkHeaders);
    const [ca, cert, key] = ['CERTIFICATE', 'CLIENT_CERTIFICATE', 'CLIENT_KEY'].map((suffix) =>
      variables.strict(either(suffix), file),
    );
    if ((cert === undefined) !== (key === undefined))
      invalid('OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together');
    const timeoutMs = variables.get(either('TIMEOUT'), timeout);
    const compression = variables.get(either('COMPRESSION'), oneOf(['gzip', 'none']));
    return { signal, protocol, url, timeoutMs, compression, tls: { ca, cert, key } };
  });
}

function exporterNames(text: string): string[] {
  return text.toLowerCase().split(/\s*,\s*/);
}

/** `prometheus` asks for what the admin listener serves anyway. */
function namesOtlp(text: string): boolean {
  const names = exporterNames(text);
  if (names.includes('otlp')) return true;
  return names.every((name) => name === 'none' || name === 'prometheus') ? false : invalid('type otlp or none');
}

/** Only gRPC may leave out the scheme, so `defaultScheme` is empty for HTTP. */
function address(text: string, defaultScheme: string, path?: string): URL {
  const full = text.includes('://') ? text : defaultScheme + text;
  if (!/^https?:\/\//i.test(full) || !URL.canParse(full)) invalid('type a URL such as http://collector:4318');
  const url = new URL(full);
  if (path) url.pathname = url.pathname.replace(/\/*$/, path);
  return url;
}

/** The exporters read the headers themselves. They would drop a bad one in silence, or quote it in an error. */
function checkHeaders(text: string): void {
  if (text.includes(';')) invalid('separate headers with commas (write a semicolon in a value as %3B)');
  const bad = pairs(text).findIndex(([name, value]) => !/^[\w.-]+$/.test(name) || !/^[ -~]+$/.test(value));
  if (bad >= 0) invalid(`entry ${bad + 1} is not name=value in printable ASCII`);
}

function file(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    return invalid(`type the path of a PEM file that can be read (${(error as NodeJS.ErrnoException).code})`);
  }
}

/** Gets trimmed text. Throws an Error that says what to type, and never quotes the text: it may hold a credential. */
type Parse<T> = (text: string) => T;

class Variables {
  /** One line for each variable that could not be used. */
  readonly problems = new Set<string>();
  readonly #env: NodeJS.ProcessEnv;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  /** The first of `names` that is set. If that one is bad it is ignored. */
  get<T>(names: string | readonly string[], parse: Parse<T>): T | undefined {
    return this.unless('it is ignored', () => this.strict(names, parse));
  }

  /** As `get`, but throws. */
  strict<T>(names: string | readonly string[], parse: Parse<T>): T | undefined {
    for (const name of [names].flat()) {
      const text = this.#env[name]?.trim();
      try {
        if (text) return parse(text);
      } catch (error) {
        throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
      }
    }
    return undefined;
  }

  /** What `read` returns, unless it meets a bad variable, which has this consequence. */
  unless<T>(consequence: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      this.problems.add(`${(error as Error).message}; ${consequence}`);
      return undefined;
    }
  }
}

function isTrue(text: string): boolean {
  return oneOf(['true', 'false'])(text) === 'true';
}

/** Nine digits keep a time within what Node's timers take. */
function wholeNumber(unit: string, least = 1): Parse<number> {
  return (text) =>
    /^\d{1,9}$/.test(text) && Number(text) >= least
      ? Number(text)
      : invalid(`type a number of ${unit} from ${least} up, in digits alone`);
}

/** By the specification, a timeout of zero means no limit. */
function timeout(text: string): number {
  return wholeNumber('milliseconds', 0)(text) || NO_LIMIT_MS;
}

function ratio(text: string): number {
  return Number(text) >= 0 && Number(text) <= 1 ? Number(text) : invalid('type a number from 0 to 1, such as 0.25');
}

function pairs(text: string): [string, string][] {
  const entries = text.split(',').filter((entry) => entry.trim() !== '');
  return entries.map((entry, index) => {
    const [, key, value = ''] = /^([^=]*)=(.*)$/s.exec(entry) ?? [];
    if (!key?.trim()) invalid(`entry ${index + 1} is not key=value (write a comma in a value as %2C)`);
    try {
      return [decodeURIComponent(key.trim()), decodeURIComponent(value.trim())];
    } catch {
      return invalid(`entry ${index + 1} has a broken escape (write a percent sign as %25)`);
    }
  });
}

function invalid(hint: string): never {
  throw new Error(hint);
}

export interface Origin {
  readonly resource: Resource;
  readonly version: string;
  readonly log: Logger;
}
