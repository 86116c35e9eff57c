// `specgate health`: asks a running sidecar whether it is ready.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { UsageError, type Values, variableName } from '../../settings/setting.ts';
import { GENERAL } from '../flags/table.ts';

/** This is longer than the sidecar's own probes of its upstreams may take. */
const TIMEOUT_MS = 4_000;

export async function health(values: Values): Promise<number> {
  const { adminListen } = GENERAL;
  const admin = values.get(adminListen);
  if (!admin) throw new UsageError(`give the sidecar's --${adminListen.flag} URL, or set ${variableName(adminListen)}`);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const [reply] = (await once(get(`${admin.url}/readyz`, { signal }), 'response')) as [IncomingMessage];
    process.stdout.write(await text(reply));
    return reply.statusCode === 200 ? 0 : 1;
  } catch (error) {
    const cause = signal.aborted ? 'timed out' : (error as NodeJS.ErrnoException).code;
    process.stdout.write(`no sidecar answers at ${admin.url} (${cause})\n`);
    return 1;
  }
}
