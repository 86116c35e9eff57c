// Every limit on memory at the same time, on all six fronts of one sidecar, under the cap that deploy/ gives it.
import { expect, test } from 'vitest';
import { defer, grpcFrame, must, rawGrpc, usage, waitFor } from '../../lab/index.ts';
import { docker } from '../../lab/client-drivers/docker.ts';
import { type Answer, type Call, grpcStatus } from '../../lab/client-drivers/transport.ts';
import { startSink } from '../../lab/guarded-cluster/sink.ts';
import { historyListener } from '../../lab/history.ts';
import { suite } from '../../lab/suite.ts';
import { SWIFT } from '../../lab/swift.ts';
import { Crowd, grpcStart, httpHead, httpRequest } from './crowd.ts';
import { watchLivez } from './livez.ts';
import { CAP_MIB, HEAP } from './refusal.ts';
import { type Front, startSixFronts, TIMEOUT_MS } from './six-fronts.ts';

const MIB = 2 ** 20;
// With the defaults for these two, --max-buffered would refuse callers before all six fronts had reached them. These make
// 5,120 callers, of which 1,024 are past the free ones and take from the budget.
const MAX_QUEUE = 256;
const MAX_CONNECTIONS = 768;
const COUNTS = ['--max-queue', String(MAX_QUEUE), '--max-connections', String(MAX_CONNECTIONS)];
/** A timeout would take load away, so none may pass. */
const NO_TIMEOUTS = ['--read-timeout', '--write-timeout', '--max-wait'].flatMap((flag) => [flag, '10m']);

const said = ({ isHttp }: Front, answer: Answer) => (isHttp ? answer.body.toString() : grpcStatus(answer).text);

suite('every limit at once', ['swarm', 'openssl', 'namespace', 'nomad', 'etcd', ...SWIFT], () => {
  test('leaves the sidecar alive, under its cap, and able to write', { timeout: 600_000 }, async () => {
    const [{ member, fronts }, admin, collector] = await Promise.all([
      startSixFronts(),
      historyListener(),
      startSink(),
    ]);
    await collector.kill();
    const more = [...admin.args, ...NO_TIMEOUTS, ...COUNTS];
    const sidecar = await member.startSidecar({ more, moreEnv: { ...HEAP, ...collector.env } });
    await must('prlimit', ['--pid', String(sidecar.pid), `--data=${CAP_MIB * MIB}`]);
    const checkLivez = await watchLivez(admin.url, sidecar.pid);
    const until = (what: string, check: (series: Record<string, number>) => boolean) =>
      sidecar.until(what, async () => check(await admin.series()), TIMEOUT_MS);
    const crowd = new Crowd();
    const loads = await Promise.all(
      fronts.map(async (front) => {
        const via = front.client();
        const write = await front.newObject(via);
        return { ...front, write, small: await write('small'), send: (call: Call) => via(call, TIMEOUT_MS) };
      }),
    );
    const [engine, , jobs, store] = loads;

    // --ledger-size: these versions are more than the half for reads holds, or the half for the follower. The
    // follower's half gets only those that it reads before the client does, so a busy machine needs more of them.
    // A version leaves with all its views, so each must be small enough that one late eviction frees under 1 MiB.
    const via = engine.client();
    const first = await (await engine.newObject(via))('');
    const read = docker.read(/services\/(\w+)/.exec(first.path)[1]);
    const hasRoom = async () => (await admin.series()).specgate_ledger_bytes < 22 * MIB;
    for (let i = 0; i < 96 || (await hasRoom()); i++) {
      expect(i, 'versions written without filling the ledger').toBeLessThan(800);
      const seen = docker.decode(await via(read, TIMEOUT_MS));
      expect(docker.verdict(await via(seen.write({ a: String(i).padEnd(150_000, 'x') }), TIMEOUT_MS))).toBe('applied');
    }

    // --max-queue: on each front one write is held before the upstream, and the others wait behind it.
    sidecar.child.stderr.pause();
    defer(() => sidecar.child.stderr.resume());
    const gate = new Promise<void>((resolve) => defer(() => resolve()));
    await Promise.all(
      loads.map(async (load) => {
        let isHeld = false;
        load.tap.hooks.before = (write) => write && !isHeld && (isHeld = true) && gate;
        load.send(load.small).catch(() => {});
        await waitFor(`a write to be held on ${load.name}`, () => isHeld, TIMEOUT_MS);
      }),
    );
    const sessions = new Map();
    async function enqueue(load: (typeof loads)[number], call: Call, count: number) {
      if (load.isHttp) {
        await crowd.join(load.listen, httpRequest(call), count);
        return;
      }
      const session = sessions.get(load) ?? (await rawGrpc(load.listen, { tls: false }));
      sessions.set(load, session);
      for (let i = 0; i < count; i++) void session.send(call.path, call.body);
    }
    // Three of them are large.
    const large = [engine, jobs, store];
    for (const load of large) await enqueue(load, await load.write('x'.repeat(25 * MIB)), 1);
    await until('the large writes to wait', (series) => series.specgate_queue_depth === large.length);
    for (const load of loads) await enqueue(load, load.small, MAX_QUEUE - Number(large.includes(load)));
    await until('full queues', (series) => series.specgate_queue_depth === loads.length * MAX_QUEUE);
    for (const load of loads) expect(said(load, await load.send(load.small)), load.name).toContain('--max-queue');

    // --history-size and the log's backlog: each refused write makes a record and a line.
    // A character beyond Latin-1 doubles a record's size in memory.
    const actor = Buffer.from('€'.repeat(128)).toString('latin1');
    const verbose = { ...jobs.small, headers: { 'user-agent': 'u'.repeat(256), 'specgate-actor': actor } };
    await sidecar.until(
      'the history and the log to overflow',
      async () => {
        await Promise.all(
          Array.from({ length: 8 }, async () => {
            for (let i = 0; i < 16; i++) expect(said(jobs, await jobs.send(verbose))).toContain('--max-queue');
          }),
        );
        return (
          (await admin.series()).specgate_log_dropped_total > 0 && (await admin.read({ name: 'none' })).dropped > 0
        );
      },
      TIMEOUT_MS,
    );

    // --max-body and --max-depth.
    for (const load of loads) {
      const { small, name } = load;
      if (load.isHttp) {
        // Only a lock's DELETE is guarded whatever its size.
        const method = small.headers['if-none-match'] ? 'DELETE' : small.method;
        await Crowd.refusal(await crowd.join(load.listen, httpHead({ ...small, method }, 33 * MIB)), '--max-body');
      } else {
        const body = Buffer.from([0, 3, 0, 0, 0, 0]);
        expect(said(load, await load.send({ ...small, body })), name).toContain('--max-body');
      }
    }
    const deepJson = Buffer.from(`{"Junk":${'['.repeat(1e5)}${']'.repeat(1e5)}}`);
    const groups = Buffer.from('9b06'.repeat(1e5) + '9c06'.repeat(1e5), 'hex');
    for (const load of loads.slice(0, 3)) {
      const body = load.isHttp ? deepJson : grpcFrame(Buffer.concat([load.small.body.subarray(5), groups]));
      expect(said(load, await load.send({ ...load.small, body })), load.name).toContain('--max-depth');
    }

    // --max-connections: each is in the middle of a write. Some have yet to send their headers.
    const unfinished = new Map();
    for (const load of loads) {
      if (load.isHttp) unfinished.set(load, await crowd.join(load.listen, 'PUT / HTTP/1.1\r\n', 64));
      const begun = load.isHttp ? `${httpHead(load.small)}{` : grpcStart(load.small);
      await crowd.join(load.listen, begun, MAX_CONNECTIONS - (load.isHttp ? MAX_QUEUE + 64 : 0));
      expect(said(load, await load.client()(load.small, TIMEOUT_MS)), load.name).toContain('--max-connections');
    }

    // --max-buffered: large headers take what the bodies and the callers have left, until every front refuses them.
    const pad = 'x'.repeat(60_000);
    for (const refused = new Set(); refused.size < loads.length; ) {
      for (const load of loads) {
        const before = (await admin.series()).specgate_buffered_bytes;
        let answer = () => '';
        if (load.isHttp) {
          const wire = unfinished.get(load).pop();
          wire.write(`X-Pad: ${pad}`);
          answer = () => wire.received;
        } else {
          const { result } = sessions.get(load).open(load.small.path, { 'x-pad': pad });
          void result.then(({ details }) => (answer = () => details));
        }
        await until('headers to be judged', (series) => series.specgate_buffered_bytes !== before || answer() !== '');
        if (answer().includes('--max-buffered')) refused.add(load);
      }
    }

    // All of it is still held.
    const full = await admin.series();
    const { descriptors } = usage(sidecar.pid);
    expect(full.specgate_queue_depth).toBe(loads.length * MAX_QUEUE);
    expect(full.specgate_buffered_bytes).toBeGreaterThan(111 * MIB);
    expect(full.specgate_ledger_bytes).toBeGreaterThan(21 * MIB);
    expect(descriptors).toBeGreaterThan(loads.length * MAX_CONNECTIONS - 20);

    crowd.leave();
    for (const { session } of sessions.values()) session.destroy();
    sidecar.child.stderr.resume();
    await until(
      'the load to go',
      (series) => series.specgate_queue_depth === 0 && series.specgate_buffered_bytes < MIB,
    );
    await Promise.all(
      fronts.map(async (front) => {
        const client = front.client();
        const answer = await client(await (await front.newObject(client))('after'), TIMEOUT_MS);
        expect(front.driver.verdict(answer), `${front.name}: ${said(front, answer)}`).toBe('applied');
      }),
    );

    const { peakMiB } = usage(sidecar.pid);
    console.log({ peakMiB, descriptors, ...(await checkLivez()) });
    expect(peakMiB).toBeLessThan(CAP_MIB);
    await sidecar.until('the log to catch up', () => sidecar.stderr.includes('log lines were dropped'));
    expect(member.errors().filter((line) => !line.includes('log lines were dropped'))).toEqual([]);
  });
});
