// Records each plan. Terraform's provider plans again at apply, and gives up if the job's index has moved since it last
// looked. It then sends no write, so the plan is all that the sidecar sees of the failed apply.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { digits, pick } from '../../../json/in-place.ts';
import type { HttpRequest } from '../../../relay/http/message.ts';
import type { Route } from '../../../relay/http/route.ts';
import { authorOf } from '../../../telemetry/caller.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import { overheard, plainBody } from '../../shared/overhear.ts';
import type { NomadContext } from '../context.ts';
import { type Address, identifyJob, jobInPath } from '../identify-job.ts';
import { jobName } from '../regions.ts';
import type { Call } from '../routes.ts';
import { withCaller } from './describe.ts';
import { tokenKey } from './tokens.ts';

const MAX_JOBS = 1024;
const MAX_CALLERS_PER_JOB = 16;

export class Plans {
  /** The index that the last plan showed, by job and then by caller. */
  readonly #shown = new LRUCache<string, LRUCache<string, string>>({ max: MAX_JOBS });

  /** The same route. A plan now leaves a record. */
  recorded(nomad: NomadContext, call: Call, request: HttpRequest, route: Route): Route {
    if (call.role === 'read') return this.#forgetting(call, request, route);
    if (call.role !== 'plan') return route;
    return overheard(route, (context) => (heard) => {
      const { requestBody: body, reply } = heard;
      const submitted = body && identifyJob(call, { ...request, body });
      const address = submitted?.job.id
        ? submitted
        : { job: jobInPath(call), headers: sideReadHeaders(request.headers) };
      const isAnswered = typeof reply !== 'string' && reply.status === 200;
      const index = isAnswered ? digits(pick(plainBody(heard), 'jobmodifyindex').jobmodifyindex) : undefined;
      const earlier = this.#swap(address, context, index);
      const object = { cluster: 'nomad', kind: 'job', id: jobName(address.job) };
      const record = nomad.frontContext.writes.begin(
        { front: 'nomad', object, verb: 'plan', version: earlier },
        context,
      );
      record.describeWith(() => withCaller(nomad, address, {}));
      if (index !== undefined) record.compared(index);
      const hasMoved = index !== undefined && earlier !== undefined && earlier !== index;
      if (hasMoved) record.end({ outcome: 'index-moved', status: 'stale', paths: [] });
      else record.end({ outcome: 'forwarded', status: isAnswered ? 'planned' : 'failed', paths: [] });
    });
  }

  /** A caller that reads or writes a job learns its index, so its next plan is not compared with its last. */
  forget(address: Address, context: Context): void {
    this.#shown.get(truncate(jobName(address.job)))?.delete(callerKey(address, context));
  }

  #forgetting(call: Call, { headers }: HttpRequest, route: Route): Route {
    const address = { job: jobInPath(call), headers };
    if (!this.#shown.has(jobName(address.job))) return route;
    if (route.mode === 'watch')
      return { ...route, onSend: (_request, _reply, context) => this.forget(address, context) };
    return route.mode === 'buffer' ? overheard(route, (context) => () => this.forget(address, context)) : route;
  }

  /** Returns what this caller was shown before. */
  #swap(address: Address, context: Context, index: string | undefined): string | undefined {
    const [job, caller] = [truncate(jobName(address.job)), callerKey(address, context)];
    const callers = this.#shown.get(job) ?? new LRUCache({ max: MAX_CALLERS_PER_JOB });
    const earlier = callers.get(caller);
    if (index !== undefined) this.#shown.set(job, callers.set(caller, truncate(index)));
    return earlier;
  }
}

function callerKey({ headers }: Address, context: Context): string {
  return JSON.stringify([authorOf(context, undefined), tokenKey(headers)]);
}
