// The fields that a job write changed: from its body and its base, or else from two versions in Nomad's history.
import { pick } from '../../../json/in-place.ts';
import { JsonScanner } from '../../../json/scanner.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import { editedPaths } from '../../shared/edited-paths.ts';
import { submittedJob } from '../body.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import { type Job, readJob } from '../job.ts';
import { spelledAsStored } from '../merge/equals-stored.ts';
import { candidates, withoutParts } from '../merge/generated.ts';
import { hasKnownType, predictStored } from '../merge/predict-stored.ts';
import { JOB } from '../merge/shapes.ts';
import { isVerbatimEdit } from '../merge/verbatim.ts';

export interface Predicted {
  readonly changed: string[];
  /** False if the body lacks parts of the base that were taken for Nomad's own, such as an implied constraint. */
  readonly isSure: boolean;
}

/** Undefined if the body cannot be read. What a sparse file leaves to Nomad's defaults is no change. */
export function changedByRegister(body: Buffer, base: Job): Predicted | undefined {
  const sent = submittedJob(body);
  if (!sent || !hasKnownType(sent)) return undefined;
  const predicted = predictStored(sent, base.spec);
  if (isVerbatimEdit(predicted, base.spec)) return { changed: editedPaths(base.spec, predicted, JOB), isSure: true };
  const written = new Set(candidates(predicted));
  const generated = new Set(candidates(base.spec).filter((id) => !written.has(id)));
  const [before, after] = [withoutParts(base.spec, generated), withoutParts(predicted, new Set())];
  return {
    changed: editedPaths(before, spelledAsStored(after, before, 'job', JOB), JOB),
    isSure: generated.size === 0,
  };
}

/** A job's versions, newest first. They stay out of the ledger: a record must not alter what the guard decides. */
export async function readVersions(nomad: NomadContext, address: Address, signal: AbortSignal): Promise<Job[]> {
  const { body } = await readOfJob(nomad.pools.ordinary, address, '/v1/job/{id}/versions', {}, signal);
  const found: (Job | undefined)[] = [];
  const scanner = new JsonScanner(Infinity, (json) => found.push(readJob(json, nomad.frontContext.limits.maxDepth)));
  const { versions } = pick(body, 'versions');
  if (versions) scanner.push(versions.bytes);
  return found.filter((job) => job !== undefined).sort((a, b) => b.version - a.version);
}

/** Undefined if the version before it has left the history. */
export function changedInVersion(job: Job, versions: readonly Job[]): string[] | undefined {
  const before = versions.find(({ version }) => version === job.version - 1);
  return before && editedPaths(before.spec, job.spec, JOB);
}

/** A read with the caller's token, outside the write's trace. Rejects unless Nomad answers 200. */
export async function readOfJob(
  client: HttpClient,
  { job: { id, namespace, region }, headers }: Address,
  template: string,
  more: Record<string, string>,
  signal: AbortSignal,
): Promise<HttpReply> {
  const query = new URLSearchParams({ namespace, ...(region && { region }), ...more });
  const target = `${template.replace('{id}', () => encodeURIComponent(id))}?${query.toString()}`;
  const reply = await client.fetch({ method: 'GET', target, headers }, { template, signal });
  if (reply.status !== 200) throw new Error(`${template} gave status ${reply.status}`);
  return reply;
}
