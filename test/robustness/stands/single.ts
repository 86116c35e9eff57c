// A one-member stand for directed tests: a fresh sidecar for each, and a way to hold an object's turn.
import { beforeAll } from 'vitest';
import { defer, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import type { Spec } from '../model/history.ts';
import type { Dialect } from '../traffic/dialect.ts';
import { type Call, transport } from '../traffic/transport.ts';
import { FRONTS, NEEDS, STANDS } from './index.ts';
import type { Stand } from './stand.ts';

const TIMEOUT_MS = 60_000;

export type Single = Awaited<ReturnType<typeof single>>;
/** Gives a test its own sidecar, with more flags and variables. */
export type Start = (flags?: string[], env?: object) => Promise<Single>;

async function single(stand: Stand, dialect: Dialect, flags: string[], env = {}) {
  const [member] = stand.members;
  await member.killSidecar();
  member.errors();
  const sidecar = await member.startSidecar({ more: ['--write-timeout', '5m', ...flags], moreEnv: env });
  const { tap, listen, upstream, direct } = member.front(dialect);
  // A connection of this test's own. The listener does without TLS, which is slow for bodies of many MiB.
  const guarded = transport(dialect.protocol === 'http' ? 'http' : 'grpc', listen);
  // Damaged input may have cost a connection, and a read can come before its end is noticed.
  const read = (object: string, via = guarded) =>
    waitFor('a read', async () => dialect.decode(await via(dialect.read(object), TIMEOUT_MS)));
  const send = (call: Call, headers = {}) => guarded({ ...call, headers: { ...call.headers, ...headers } }, TIMEOUT_MS);
  const write = async (object: string, spec: Spec, headers = {}) => send((await read(object)).write(spec), headers);
  const create = () => waitFor('a new object', stand.create);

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

  return { dialect, member, sidecar, listen, upstream, direct, create, read, send, write, hold };
}

/** Declares a suite for each front. */
export function onEveryFront(title: string, body: (start: Start, dialect: Dialect) => void) {
  for (const [dialect, name] of FRONTS) {
    suite(`${title}: ${dialect.front}`, NEEDS[name], () => {
      let stand: Stand;
      beforeAll(async () => {
        stand = await STANDS[name](1);
      });
      body((flags = [], env = {}) => single(stand, dialect, flags, env), dialect);
    });
  }
}
