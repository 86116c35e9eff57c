// Keeps the ledger up with the cluster's service and node events, so that a version read elsewhere is usually known.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { JsonScanner } from '../../json/scanner.ts';
import { field, type JsonObject, parseUnambiguous } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { Following } from '../shared/swarm/follow.ts';
import type { ExternalChangeDetector } from '../shared/swarm/sightings.ts';
import { type Engine, MAX_OBJECT_BYTES, PLAIN } from './bases.ts';
import { type Kind, KINDS } from './kinds.ts';
import { sightingOf } from './sightings.ts';

const FOLLOWED: readonly Kind[] = [KINDS.service, KINDS.node];
const EVENTS = `/events?filters=${encodeURIComponent(JSON.stringify({ type: FOLLOWED.map(({ name }) => name) }))}`;
const INFO = { method: 'GET', target: '/info', headers: [] };
/** The pause between rounds of reads, which caps what an object that changes all the time can cost. */
const ROUND_MS = 20;
/** Past this many changed objects, one list is cheaper than a read of each. */
const MAX_PENDING = 200;
const READ_TIMEOUT_MS = 60_000;
const MAX_EVENT_BYTES = 64 * 1024;

/** One stream of events, from its start to its end. */
export async function followOnce(engine: Engine, { sightings, stop, onSeeded }: Following): Promise<void> {
  const { client } = engine;
  // A daemon logs an error for each Swarm call that it cannot serve. Where a gateway hides /info, they are tried anyway.
  const info = await client.fetch(INFO, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  if (field(parseUnambiguous(info.body), 'Swarm', 'ControlAvailable') === false) throw new Error('not a manager');
  // The subscription comes before the lists, because a change between the two would otherwise be missed.
  const events = await open(client, EVENTS, stop);
  /** The paths to read. */
  const pending = new Map<string, Kind>();
  const listAll = (): void => {
    pending.clear();
    for (const kind of FOLLOWED) pending.set(`/${kind.name}s`, kind);
  };
  let wake = (): void => undefined;
  const scanner = new JsonScanner(MAX_EVENT_BYTES, (bytes) => {
    const event = parseEvent(bytes);
    const kind = FOLLOWED.find(({ name }) => name === event?.Type);
    const id = field(event, 'Actor', 'ID');
    if (kind === KINDS.service && typeof id === 'string') {
      if (event?.Action === 'create') sightings.created(id);
      if (event?.Action === 'remove') sightings.removed(id);
    }
    if (!kind || typeof id !== 'string' || event?.Action === 'remove' || pending.has(`/${kind.name}s`)) return;
    pending.set(`/${kind.name}s/${encodeURIComponent(id)}`, kind);
    if (pending.size > MAX_PENDING) listAll();
    wake();
  });
  events.on('data', (chunk: Buffer) => scanner.push(chunk)).on('close', () => wake());

  try {
    listAll();
    let seeded = false;
    while (!events.destroyed) {
      const round = [...pending];
      pending.clear();
      for (const [path, kind] of round) await read(engine, sightings, path, kind);
      if (!seeded) onSeeded();
      seeded = true;
      await sleep(ROUND_MS);
      if (pending.size === 0 && !events.destroyed) await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    events.destroy();
  }
}

async function read(
  { client, bases }: Engine,
  sightings: ExternalChangeDetector,
  path: string,
  kind: Kind,
): Promise<void> {
  const reply = await open(client, path, AbortSignal.timeout(READ_TIMEOUT_MS));
  const objects = new JsonScanner(MAX_OBJECT_BYTES, (json) => {
    const sighting = sightingOf(kind, json);
    if (sighting) sightings.onObject(sighting);
  });
  if (reply.statusCode === 200)
    reply.on('data', bases.recorder(kind, PLAIN, 'bulk').push).on('data', (chunk: Buffer) => objects.push(chunk));
  await once(reply.resume(), 'end');
}

async function open(client: HttpClient, target: string, signal: AbortSignal): Promise<IncomingMessage> {
  const outgoing = client.open({ method: 'GET', target, headers: [] }, { signal });
  const [reply] = (await once(outgoing.on('error', () => undefined).end(), 'response')) as [IncomingMessage];
  reply.on('error', () => undefined);
  // An object may be gone by the time that we ask for it.
  if (reply.statusCode === 200 || reply.statusCode === 404) return reply;
  reply.resume();
  throw new Error(`the daemon answered ${reply.statusCode}`);
}

/**
 * Plain JSON.parse rounds an event's time in nanoseconds. The time is not needed, and parseJson would be slow to keep
 * it.
 */
function parseEvent(bytes: Buffer): JsonObject | undefined {
  return unlessThrown(() => JSON.parse(bytes.toString()) as JsonObject);
}
