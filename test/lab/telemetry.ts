// What the telemetry tests share.
import {
  api,
  type Collector,
  freePort,
  type Sidecar,
  startDockerSidecar,
  startScriptedUpstream,
  waitFor,
} from './index.ts';

/** On a loaded machine the last export can take longer than the default allows. */
export const LONG_FLUSH = { SPECGATE_FLUSH_TIMEOUT: '14s' };

/** The flags for an admin listener, and its /metrics as text or as a map from each series to its value. */
export async function adminListener() {
  const url = `http://127.0.0.1:${await freePort()}`;
  const scrape = () => api(url).get('/metrics');
  const series = async (): Promise<Record<string, number>> => {
    const samples = (await scrape()).text.matchAll(/^([^#\n].*) (\S+)$/gm);
    return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
  };
  return { url, args: ['--admin-listen', url], scrape, series };
}

/** A sidecar for tests that are about what it exports and not about a cluster. Its upstream answers all with 200. */
export async function startPlainSidecar(env: NodeJS.ProcessEnv, args: string[] = [], main?: string) {
  const upstream = await startScriptedUpstream((_request, response) => response.end('OK'));
  const sidecar = await startDockerSidecar(upstream.host, ['--follow', 'off', ...args], {
    env: { ...LONG_FLUSH, ...env },
    main,
  });
  return Object.assign(sidecar, { upstream });
}

export const warnings = (sidecar: Sidecar) =>
  sidecar.logs().filter(({ level }) => level === 'warn' || level === 'error');

let traces = 0;

/** A caller's span in a new trace. */
export function newTrace(flags = '01') {
  const [traceId, spanId] = [String(++traces).padStart(32, 'a'), 'b7ad6b7169203331'];
  return { traceId, spanId, headers: { traceparent: `00-${traceId}-${spanId}-${flags}` } };
}

/** Waits for the first span of a trace that has this name or kind. */
export function spanOf(collector: Collector, { traceId }: { traceId: string }, what: string) {
  return waitFor(`the ${what} span`, () =>
    collector.spans.find((span) => span.traceId === traceId && [span.name, span.kind].includes(what)),
  );
}
