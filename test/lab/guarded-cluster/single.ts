// A one-member cluster for directed tests: a fresh sidecar for each, and a way to hold an object's turn.
import { beforeAll } from 'vitest';
import { defer, waitFor } from '../index.ts';
import { suite } from '../suite.ts';
import type { Spec } from './history.ts';
import type { ClientDriver } from '../client-drivers/client-driver.ts';
import { type Call, transport } from '../client-drivers/transport.ts';
import { FRONTS, NEEDS, CLUSTERS } from './index.ts';
import type { Cluster } from './cluster.ts';

const TIMEOUT_MS = 60_000;

export type Single = Awaited<ReturnType<typeof single>>;
/** Gives a test its own sidecar, with more flags and variables. */
export type Start = (flags?: string[], env?: object) => Promise<Single>;

async function single(cluster: Cluster, driver: ClientDriver, flags: string[], env = {}) {
  const [member] = cluster.members;
  await member.killSidecar();
  member.errors();
  const sidecar = await member.startSidecar({ more: ['--write-timeout', '5m', ...flags], moreEnv: env });
  const { tap, listen, upstream, direct } = member.front(driver);
  // A connection of this test's own. The listener does without TLS, which is slow for bodies of many MiB.
  const guarded = transport(driver.protocol === 'http' ? 'http' : 'grpc', listen);
  // Damaged input may have cost a connection, and a read can come before its end is noticed.
  const read = (object: string, via = guarded) =>
    waitFor('a read', async () => driver.decode(await via(driver.read(object), TIMEOUT_MS)));
  const send = (call: Call, headers = {}) => guarded({ ...call, headers: { ...call.headers, ...headers } }, TIMEOUT_MS);
  const write = async (object: string, spec: Spec, headers = {}) => send((await read(object)).write(spec), headers);
  const create = () => waitFor('a new object', cluster.create);

  /** Starts a write that the tap keeps from the upstream. Resolves to the function that lets it go. */
  async function hold(object: string) {
    let release: () => void;
    tap.hooks.before = (sent) =>
      sent?.by === 'holder' && !release && new Promise<void>((resolve) => (release = resolve));
    const answer = write(object, { a: 'held' }, { baggage: `object=${object},write=holder` }).catch(() => undefined);
    await waitFor('the write to reach the tap', () => release);
    const letGo = () => (release(), answer);
    defer(letGo);
    return letGo;
  }

  return { driver, member, sidecar, listen, upstream, direct, create, read, send, write, hold };
}

/** Declares a suite for each front. */
export function onEveryFront(title: string, body: (start: Start, driver: ClientDriver) => void) {
  for (const [driver, name] of FRONTS) {
    suite(`${title}: ${driver.front}`, NEEDS[name], () => {
      let cluster: Cluster;
      beforeAll(async () => {
        cluster = await CLUSTERS[name](1);
      });
      body((flags = [], env = {}) => single(cluster, driver, flags, env), driver);
    });
  }
}
