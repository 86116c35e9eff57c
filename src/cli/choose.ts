// Which fronts start: those that a setting names, or else those that the user's own CLIs point to.
import { once } from 'node:events';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { lendsRights } from './exposure.ts';
import { type FrontConfig, type Placement, readFront } from './front-config.ts';
import { type FrontEntry, settingsOf } from './fronts/entry.ts';
import { FRONTS } from './fronts/index.ts';
import { UsageError, type Values } from './setting.ts';

const KNOCK_TIMEOUT_MS = 2_000;

/** For `serve` and `doctor`. A CLI's default address counts only if something is there. */
export async function standingFronts(values: Values): Promise<FrontConfig[]> {
  const read = (entry: FrontEntry): FrontConfig => readFront(entry, values, usualPlace(values.env));
  const named = namedEntries(values);
  if (named.length > 0) return named.map(read);
  const tried = FRONTS.filter((entry) => isInUse(entry, values.env)).map(read);
  const present = await Promise.all(tried.map(async (front) => front.source !== undefined || isPresent(front)));
  if (present.includes(true)) return tried.filter((_front, at) => present[at]);
  throw new UsageError(
    `nothing answers at ${tried.map(({ upstream }) => upstream.endpoint.url).join(' or ')}. ` +
      'Name an upstream, as in --docker-upstream URL or --nomad-upstream URL',
  );
}

/** For `run`. A CLI that is set up wrongly must not stop a command that never uses it, so it is only reported. */
export function privateFronts(values: Values, folder: string, warn: (text: string) => void): FrontConfig[] {
  // Every user of the machine can reach a loopback port. Older Nomad clients know no sockets, so they get a port
  // wherever it has nothing to lend.
  const place: Placement = ({ name, listen: { schemes } }, upstream) =>
    schemes.includes('unix') && (lendsRights(upstream) || !schemes.includes('http'))
      ? `unix://${join(folder, `${name}.sock`)}`
      : 'http://127.0.0.1:0';
  const named = namedEntries(values);
  if (named.length > 0) return named.map((entry) => readFront(entry, values, place));
  return FRONTS.filter((entry) => isInUse(entry, values.env)).flatMap((entry) => {
    try {
      return [readFront(entry, values, place)];
    } catch (error) {
      warn(`${entry.name} is not guarded: ${(error as Error).message}`);
      return [];
    }
  });
}

function namedEntries(values: Values): FrontEntry[] {
  return FRONTS.filter((entry) => settingsOf(entry).some((setting) => values.has(setting)));
}

function isInUse({ clients }: FrontEntry, env: NodeJS.ProcessEnv): boolean {
  try {
    return clients.usual || clients.find(env).source !== undefined;
  } catch {
    // Something is set, and reading the front will say what is wrong with it.
    return true;
  }
}

function usualPlace(env: NodeJS.ProcessEnv): Placement {
  const own = env.XDG_RUNTIME_DIR ? join(env.XDG_RUNTIME_DIR, 'specgate') : join(homedir(), '.specgate');
  return ({ listen }) =>
    process.geteuid?.() === 0 ? listen.example : listen.example.replace('/run/specgate', () => own);
}

async function isPresent({ upstream }: FrontConfig): Promise<boolean> {
  const socket = upstream.dial();
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(KNOCK_TIMEOUT_MS) });
    return true;
  } catch (error) {
    // A socket that is closed to this user is there, and the user should hear why it cannot be used.
    return (error as NodeJS.ErrnoException).code === 'EACCES';
  } finally {
    socket.destroy();
  }
}
