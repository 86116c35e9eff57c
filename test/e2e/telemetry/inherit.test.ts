// A trace that is handed over in TRACEPARENT and TRACESTATE.
import { expect, test } from 'vitest';
import { specgate, startCollector, startScriptedUpstream } from '../../lab/index.ts';
import { nowhere } from '../../lab/commands.ts';
import { newTrace, LONG_FLUSH, startPlainSidecar } from '../../lab/telemetry.ts';

const [job, own] = [newTrace(), newTrace()];
const HANDED = { TRACEPARENT: ` ${job.headers.traceparent.toUpperCase()}\n`, TRACESTATE: 'ci=1, lab=2' };
/** Makes one request with no trace, and then one with its own. */
const CLIENT = `const get = (headers, then) =>
    require('http').get({ socketPath: process.env.DOCKER_HOST.slice(7), headers }, (reply) => reply.resume().on('end', then));
  get({}, () => get(${JSON.stringify(own.headers)}, process.exit));`;

async function passedOn(env: NodeJS.ProcessEnv) {
  const upstream = await startScriptedUpstream((_request, response) => response.end());
  const args = ['run', '--docker-upstream', upstream.host, '--', process.execPath, '-e', CLIENT];
  expect(await specgate(args, { env: { ...nowhere(), ...HANDED, ...LONG_FLUSH, ...env } })).toMatchObject({
    code: 0,
    stderr: '',
  });
  return upstream.requests.map(({ headers }) => [headers.traceparent, headers.tracestate]);
}

test('run makes it the parent of a request that has none', async () => {
  const collector = await startCollector();
  const sent = await passedOn(collector.env);
  const [first, second] = collector.spans.filter(({ kind }) => kind === 'client');
  expect(sent).toEqual([
    [`00-${job.traceId}-${first.spanId}-01`, 'ci=1,lab=2'],
    [`00-${own.traceId}-${second.spanId}-01`, undefined],
  ]);
  expect(collector.spans.filter(({ kind }) => kind === 'server')).toMatchObject([
    { traceId: job.traceId, parentSpanId: job.spanId, traceState: 'ci=1,lab=2' },
    { traceId: own.traceId, traceState: '' },
  ]);
});

test('run passes it on when it exports nothing itself', async () => {
  expect(await passedOn({})).toEqual([
    [job.headers.traceparent, 'ci=1,lab=2'],
    [own.headers.traceparent, undefined],
  ]);
});

test('serve, which outlives the job that started it, leaves it alone', async () => {
  const { api, upstream } = await startPlainSidecar(HANDED);
  await api.get('/_ping');
  expect(upstream.requests[0].headers.traceparent).toBeUndefined();
});

test('a deploy that the sampler drops tells its command and the upstream so, under one trace', async () => {
  const collector = await startCollector();
  const upstream = await startScriptedUpstream((_request, response) => response.end('{}'));
  const client = `console.log(process.env.TRACEPARENT);
    for (let i = 0; i < 3; i++) require('http').get({ socketPath: process.env.DOCKER_HOST.slice(7), path: '/_ping' }, (reply) => reply.resume());`;
  const env = { ...nowhere(), ...collector.env, ...LONG_FLUSH, OTEL_TRACES_SAMPLER: 'parentbased_always_off' };
  const args = ['run', '--wait', '--docker-upstream', upstream.host, '--', process.execPath, '-e', client];
  const traceparent = (await specgate(args, { env })).stdout.trim();
  expect(traceparent).toMatch(/^00-\w{32}-\w{16}-00$/);
  const pings = upstream.requests.filter(({ url }) => url === '/_ping');
  expect(pings.length).toBeGreaterThanOrEqual(3);
  // Each request would otherwise start a trace, which a sampler by ratio judges afresh.
  expect(new Set(upstream.requests.map(({ headers }) => headers.traceparent))).toEqual(new Set([traceparent]));
});
