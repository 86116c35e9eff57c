// Ends the calls with which the nomad CLI follows a deployment that has failed. Nomad itself may take ten minutes to
// say so, and the script would hold the lock meanwhile.
import { anyOf } from '../../abort.ts';
import type { JobRef } from '../../clusters/nomad/api.ts';
import { jobName } from '../../clusters/nomad/regions.ts';
import { header, HttpError, type HttpRequest } from '../../relay/http/message.ts';
import type { Route, StreamRoute } from '../../relay/http/route.ts';
import { queryValue } from '../../relay/http/target.ts';
import type { Journal } from '../../release/journal.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import { isRunningUnderUs } from './authored/provider.ts';
import type { NomadContext } from './context.ts';
import { jobInPath } from './identify-job.ts';
import type { Call } from './routes.ts';
import { SideReads } from './side-reads.ts';

/** Nomad holds a blocking query for ten minutes at most, and a sixteenth more. */
const BLOCKING_MS = 660_000;
const LOOK_UP_MS = 10_000;
const NOMAD_CLI = /(^|\/)nomad$/;

/** Undefined unless the request is as the CLI's monitor sends it. */
export function monitorRoute(
  nomad: NomadContext,
  journal: Journal,
  call: Call,
  { headers }: HttpRequest,
): Route | undefined {
  const { template, endless, target } = call;
  const isMonitor = template === '/v1/deployment/{name}' && endless && queryValue(target, 'stale') !== undefined;
  if (!isMonitor || !header(headers, 'user-agent')?.startsWith('Go-http-client/')) return undefined;
  const reads = new SideReads(nomad.pools.ordinary, nomad, { job: jobInPath(call), headers: sideReadHeaders(headers) });

  const handle: StreamRoute['handle'] = async (exchange) => {
    const ended = anyOf([exchange.hangUp]);
    let reason: string | undefined;
    const check = (): void => {
      if (journal.dismissals.size === 0) return;
      const dismiss = (job: JobRef): void => {
        const found = journal.dismissals.get(jobName(job));
        // Levant and other programs on Nomad's Go client send the same bytes, and may have their own plan for a failure.
        if (found && isRunningUnderUs(NOMAD_CLI)) ended.abort((reason = found));
      };
      reads.deployedJob(AbortSignal.timeout(LOOK_UP_MS)).then(dismiss, () => undefined);
    };
    journal.news.on('dismissal', check);
    check();
    try {
      return await exchange.send({ context: exchange.context, signal: ended.signal });
    } catch (error) {
      throw reason ? new HttpError(503, `no use waiting: ${reason}`) : error;
    } finally {
      journal.news.off('dismissal', check);
    }
  };
  return { mode: 'stream', template, endless, client: nomad.pools.endless, idleMs: BLOCKING_MS, handle };
}
