// The writes that take jobs from one revision to another.
import { field, isObject, type JsonObject, listAt, parseJson, stringifyJson } from '../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../relay/http/message.ts';
import type { Move, Plan, PlannedWrite } from '../../release/contract.ts';
import { mask } from '../../release/mask.ts';
import { same } from '../../spec/compare.ts';
import { mergeOverriding } from '../../spec/merge.ts';
import { type ApiCall, callerFor, refusal, requestFor } from './api.ts';
import { compareSpecs } from './compare.ts';
import { describeMissingPasswords, withPasswords } from './credentials.ts';
import { sameButForCounts } from './effects.ts';
import type { JobReads } from './job-reads.ts';
import { blocks, type Job, withCountsOf } from './job.ts';
import { JOB } from './shapes.ts';
import { withSource } from './source.ts';
import { haveSameTasks, isMultiregion, isOneShot, privateValues } from './spec.ts';
import { registration, withAllowedCounts, withLaterCounts } from './undo.ts';

const NOTHING: Plan = { writes: [], refusals: [], notes: [] };

export interface Mover {
  readonly reads: JobReads;
  /** Sends a request through the front, as a client's. */
  readonly submit: (request: HttpRequest) => Promise<HttpReply>;
  /** Makes a call that writes nothing. */
  readonly ask: (call: ApiCall) => Promise<HttpReply>;
}

export async function planMove(move: Move, mover: Mover, signal: AbortSignal): Promise<Plan> {
  const { kind, name, key, live, target } = move;
  const { reads, submit } = mover;
  const { id, namespace } = reads.address.job;
  const refused = (reason: string): Plan => ({ ...NOTHING, refusals: [{ kind, name, reason }] });
  const recorded = [live, target].filter((spec) => spec !== undefined);
  if (recorded.some((spec) => field(spec, 'Namespace') !== namespace || field(spec, 'ID') !== id))
    return refused(`its record lies in namespace "${namespace}", but describes a job of another, so it is left alone`);
  const current = await reads.job(signal);
  if (current?.isChild) return NOTHING;
  const specs = [...recorded, ...(current ? [current.spec] : [])];
  if (move.isOneShot || specs.some((spec) => isOneShot({ spec, isChild: false })))
    return { ...NOTHING, notes: [`job ${name} runs once, so a rollback leaves it as it is`] };
  if (specs.some((spec) => isMultiregion({ spec })))
    return refused('it is a multiregion job, and its other regions are not watched; deploy its earlier file instead');

  const planned = (call: ApiCall, rest: Omit<PlannedWrite, 'kind' | 'name' | 'key' | 'send'>): Plan => {
    const request = requestFor(callerFor(reads.address), call);
    const send = async (): Promise<boolean> =>
      (await submit({ ...request, headers: [...request.headers, 'Specgate-Nomad-Index', 'live'] })).status === 200;
    return { ...NOTHING, writes: [{ kind, name, key, current: current?.spec, send, ...rest }] };
  };
  // Nomad itself purges a job some hours after it was stopped.
  if (!current && (!target || target.Stop === true)) return NOTHING;
  // A job that somebody has taken back already is written too, or the new revision would still hold its later spec.
  if (!target) {
    // It goes on serving until the other jobs have passed. It is never purged, which would delete its logs.
    const wave = mayBeInTheWay(current?.spec) ? 0 : 1;
    const action = current?.spec.Stop === true ? 'unchanged' : 'remove';
    return planned({ method: 'DELETE', template: '/v1/job/{id}', id }, { action, wave });
  }

  const versions = current ? await reads.history(signal) : [];
  const spec = specAfter({ ...move, target }, current, versions);
  const missing = describeMissingPasswords(spec);
  if (missing) return refused(`${missing}; deploy the job's earlier file instead`);
  const { objection, restarts } = await tryOut(spec, mover);
  if (objection) return refused(objection);
  const earlier = versions.find((version) => sameButForCounts(version.spec, spec));
  const source = earlier && (await reads.submission(earlier.version, signal))?.toString();
  const register = {
    template: '/v1/jobs',
    body: withSource(registration(spec, current, source), { isMerged: !source }),
  };
  if (!current) return planned(register, { action: 'create', wave: 0, changed: [] });
  if (same(spec, current.spec, JOB)) return planned(register, { action: 'unchanged', wave: 0 });
  return planned(register, {
    action: 'change',
    wave: 0,
    ...compareSpecs(current.spec, spec),
    restarts: restarts ?? !haveSameTasks(spec, current.spec),
  });
}

/** The newest password comes first, since an earlier one may have been revoked. */
function specAfter(
  { live, target, keepsCount }: Move & { readonly target: JsonObject },
  current: Job | undefined,
  versions: readonly Job[],
): JsonObject {
  if (!current) return target;
  const sources = [current, ...versions].map(({ spec }) => spec);
  const [base, body] = [withPasswords(live ?? current.spec, sources), withPasswords(target, sources)];
  const counted = withLaterCounts(keepsCount ? withCountsOf(body, base) : body, base, current.spec);
  return withAllowedCounts(mergeOverriding(base, current.spec, counted, JOB) as JsonObject);
}

/** What Nomad's own plan says. It says nothing to a token that may register a job but not plan one. */
async function tryOut(spec: JsonObject, { reads, ask }: Mover): Promise<{ objection?: string; restarts?: boolean }> {
  const body = Buffer.from(stringifyJson({ Job: { ...spec, Region: undefined }, Diff: true }));
  const reply = await ask({ template: '/v1/job/{id}/plan', id: reads.address.job.id, body });
  if (reply.status !== 200) {
    const words = mask(reply.body.toString(), privateValues({ spec }));
    const isInvalid = /errors? occurred/.test(words);
    return isInvalid ? { objection: refusal({ ...reply, body: Buffer.from(words) }, '').message } : {};
  }
  const groups = field(parseJson(reply.body.toString()), 'Annotations', 'DesiredTGUpdates');
  if (!isObject(groups)) return {};
  return { restarts: Object.values(groups).some((each) => field(each, 'DestructiveUpdate') || field(each, 'Canary')) };
}

/** Whether a job holds a static port or a volume, which a job of the earlier revision may need. */
function mayBeInTheWay(spec: JsonObject | undefined): boolean {
  return blocks(spec, 'TaskGroups').some(
    (group) =>
      Object.keys(group.Volumes ?? {}).length > 0 ||
      blocks(group, 'Networks').some((network) => listAt(network, 'ReservedPorts').length > 0),
  );
}
