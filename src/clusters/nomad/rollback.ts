// The writes that take jobs from one revision to another.
import { mapField } from '../../json/edit.ts';
import type { JsonObject } from '../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../relay/http/message.ts';
import type { Move, Plan, PlannedWrite } from '../../release/contract.ts';
import { same } from '../../spec/compare.ts';
import { merge } from '../../spec/merge.ts';
import { type ApiCall, callerFor, requestFor } from './api.ts';
import { compareSpecs } from './compare.ts';
import { withPasswords } from './credentials.ts';
import type { JobReads } from './job-reads.ts';
import { named } from './job.ts';
import { JOB } from './shapes.ts';
import { withSource } from './source.ts';
import { haveSameTasks, isOneShot } from './spec.ts';
import { registration, withLaterCounts } from './undo.ts';

/** `submit` sends a request through the front, as a client's. */
export async function planMove(
  move: Move,
  reads: JobReads,
  submit: (request: HttpRequest) => Promise<HttpReply>,
  signal: AbortSignal,
): Promise<Plan> {
  const { kind, name, key, live, target } = move;
  const current = await reads.job(signal);
  const nothing = { writes: [], refusals: [], notes: [] };
  if (move.isOneShot || (current && (isOneShot(current) || current.isChild)))
    return { ...nothing, notes: current?.isChild ? [] : [`job ${name} runs once, so a rollback leaves it as it is`] };
  const planned = (call: ApiCall, rest: Omit<PlannedWrite, 'kind' | 'name' | 'key' | 'wave' | 'send'>): Plan => {
    const request = requestFor(callerFor(reads.address), call);
    const send = async (): Promise<boolean> =>
      (await submit({ ...request, headers: [...request.headers, 'Specgate-Nomad-Index', 'live'] })).status === 200;
    return { ...nothing, writes: [{ kind, name, key, wave: 0, current: current?.spec, send, ...rest }] };
  };
  // Never a purge, which would delete its logs.
  const stop = { method: 'DELETE', template: '/v1/job/{id}', id: reads.address.job.id };
  if (!target) return current && current.spec.Stop !== true ? planned(stop, { action: 'remove' }) : nothing;

  const sources = current ? [current.spec] : [];
  const [base, body] = [live ?? current?.spec ?? target, target].map((spec) => withPasswords(spec, sources)) as [
    JsonObject,
    JsonObject,
  ];
  const counted = current && withLaterCounts(move.keepsCount ? withCountsOf(body, base) : body, base, current.spec);
  const spec = counted ? (merge(base, current.spec, counted, JOB).spec as JsonObject) : body;
  if (current && same(spec, current.spec, JOB)) return nothing;
  const register = {
    template: '/v1/jobs',
    body: withSource(registration(spec, current?.index ?? '0'), { isMerged: true }),
  };
  if (!current) return planned(register, { action: 'create', changed: [] });
  return planned(register, {
    action: 'change',
    ...compareSpecs(current.spec, spec),
    restarts: !haveSameTasks(spec, current.spec),
  });
}

function withCountsOf(spec: JsonObject, source: JsonObject): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => ({
    ...group,
    Count: named(source, 'TaskGroups').get(group.Name)?.Count ?? group.Count,
  }));
}
