// The source that Nomad stores beside a version. `job inspect -hcl` prints it, the web UI's Start and Edit register it
// again, and Terraform compares it with its file. A register without one gets a copy of the source of version 0.
import { type JsonObject, stringifyJson } from '../../json/value.ts';
import { submittedJob } from './body.ts';
import { specOf } from './job.ts';
import { isNull, pick, replace, slices } from '../../json/in-place.ts';
import { withFields } from '../../json/edit.ts';

/** Nomad's default `job_max_source_size`. It discards a larger source, and then copies that of version 0. */
const MAX_SOURCE_BYTES = 1_000_000;
/**
 * Stands in for a source that is too large. `nomad job start` can parse it and Nomad refuses to register it, so no
 * wrong job is started.
 */
const NO_SOURCE = JSON.stringify({
  specgate: 'This version was merged, and its job is too large to keep as a source.',
});

/**
 * For a register that the sidecar has changed. The caller's own source stays unless the job was merged, since the
 * source then lacks the rival's change. It stays beside kept counts too, as it does after a scale: Terraform would
 * take any other text for drift. `job` is the body's, parsed and with the caller's own counts.
 */
export function withSource(body: Buffer, { isMerged, job: known }: { isMerged?: boolean; job?: JsonObject }): Buffer {
  const { job } = pick(body, 'job');
  const submissions = [...slices(body, ['submission'])];
  const last = submissions.at(-1);
  if (!job || (!isMerged && last && !isNull(last))) return body;

  const parsed = job.bytes.length <= MAX_SOURCE_BYTES ? (known ?? submittedJob(body)) : undefined;
  const Source = (parsed && sourceOf(parsed)) ?? (isMerged ? NO_SOURCE : undefined);
  if (Source === undefined) return body;
  const member = `"Submission":${JSON.stringify({ Source, Format: 'json' })}`;
  // Go lays a repeated member over the earlier ones, unless a null has cleared them.
  if (last) return replace(body, [last, `null,${member}`]);
  const afterJob = job.start + job.bytes.length;
  return Buffer.concat([body.subarray(0, afterJob), Buffer.from(`,${member}`), body.subarray(afterJob)]);
}

/** The job alone, with no `Job` around it: the only form that both the web UI and `nomad job start` read. */
function sourceOf(job: JsonObject): string | undefined {
  // A source with Stop would make the UI's Start button start nothing. The two tokens are secrets, which Nomad too
  // takes out of a job before it stores it.
  const spec = withFields(specOf(job), { Stop: undefined, VaultToken: undefined, ConsulToken: undefined });
  const compact = stringifyJson(spec);
  // JSON.stringify, which indents, cannot write an integer of 16 digits exactly.
  const indented = /\d{16}/.test(compact) ? compact : JSON.stringify(spec, null, 2);
  return [indented, compact].find((text) => Buffer.byteLength(text) <= MAX_SOURCE_BYTES);
}
