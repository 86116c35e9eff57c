// Ends the calls with which the nomad CLI follows a deployment that has failed. Nomad itself may take ten minutes to
// say so, and the script would hold the lock meanwhile.
import { HttpError, type HttpRequest, header } from '../../../relay/http/message.ts';
import type { Route, StreamExchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { anySignal } from '../../../relay/timeout.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import { isRunningUnderUs } from '../authored/provider.ts';
import type { NomadContext } from '../context.ts';
import { type JobRef, jobInPath } from '../identify-job.ts';
import { jobName } from '../regions.ts';
import type { Call } from '../routes.ts';
import { SideReads } from '../side-reads.ts';

/** Nomad holds a blocking query for ten minutes at most, and a sixteenth more. */
const BLOCKING_MS = 660_000;
const LOOK_UP_MS = 10_000;
const NOMAD_CLI = /(^|\/)nomad$/;

export class Waiters {
  readonly #nomad: NomadContext;
  /** Why each job's rollout has failed, by the job's name. */
  readonly #reasons = new Map<string, string>();
  /** Each looks whether its own call is to end now. */
  readonly #held = new Set<() => void>();

  constructor(nomad: NomadContext) {
    this.#nomad = nomad;
  }

  dismiss(job: JobRef, reason: string): void {
    this.#reasons.set(jobName(job), reason);
    for (const check of this.#held) check();
  }

  /** The command writes the job again, so its next deployment is another matter. */
  readmit(job: JobRef): void {
    this.#reasons.delete(jobName(job));
  }

  /** Undefined unless the request is as the CLI's monitor sends it. */
  route(call: Call, { headers }: HttpRequest): Route | undefined {
    const { template, endless, target } = call;
    const isMonitor = template === '/v1/deployment/{name}' && endless && queryValue(target, 'stale') !== undefined;
    if (!isMonitor || !header(headers, 'user-agent')?.startsWith('Go-http-client/')) return undefined;
    const client = this.#nomad.pools.endless;
    return {
      mode: 'stream',
      template,
      endless,
      client,
      idleMs: BLOCKING_MS,
      handle: (exchange) => this.#hold(call, exchange),
    };
  }

  async #hold(call: Call, exchange: StreamExchange): ReturnType<StreamExchange['send']> {
    const dismissed = new AbortController();
    const check = (): void => {
      if (this.#reasons.size === 0) return;
      void this.#reasonFor(call, exchange.request).then((reason) => reason && dismissed.abort(reason));
    };
    this.#held.add(check);
    check();
    try {
      return await exchange.send({ context: exchange.context, signal: anySignal(dismissed.signal, exchange.hangUp) });
    } catch (error) {
      throw dismissed.signal.aborted ? new HttpError(503, `no use waiting: ${String(dismissed.signal.reason)}`) : error;
    } finally {
      this.#held.delete(check);
    }
  }

  async #reasonFor(call: Call, { headers }: HttpRequest): Promise<string | undefined> {
    const address = { job: jobInPath(call), headers: sideReadHeaders(headers) };
    const reads = new SideReads(this.#nomad.pools.ordinary, this.#nomad, address);
    const job = await reads.deployedJob(AbortSignal.timeout(LOOK_UP_MS)).catch(() => undefined);
    const reason = job && this.#reasons.get(jobName(job));
    // Levant and other programs on Nomad's Go client send the same bytes, and may have their own plan for a failure.
    return reason && isRunningUnderUs(NOMAD_CLI) ? reason : undefined;
  }
}
