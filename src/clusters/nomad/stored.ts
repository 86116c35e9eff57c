// What Nomad's part of a record holds: no token and no registry's password, and nothing about another namespace.
import { pick, replace, type Slice, slices } from '../../json/in-place.ts';
import { isObject, type Json, type JsonObject, parseJson, stringifyJson } from '../../json/value.ts';
import type { ReleaseEvent } from '../../release/record.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { hasPasswords, mayLackPasswords, withoutPasswords, withPasswords } from './credentials.ts';
import type { Effect, Intent, Verb } from './effects.ts';
import { type Job, MAX_JOB_DEPTH, readJob } from './job.ts';

/** In HCL or JSON, as the text of a JSON string. The name of a token that is empty or null does not match. */
const TOKEN_IN_SOURCE = /(?:vault|consul)_?token(?!\\"\s*:\s*(?:null|\\"\\"))/i;

/** All that it takes to tell later whether a write whose reply was lost was applied. */
export function essenceOf(verb: Verb, body: Buffer): string {
  const { job, jobversion, count, target } = pick(body, 'job', 'jobversion', 'count', 'target');
  if (verb === 'register' && job) {
    const tokens = [...slices(job.bytes, ['vaulttoken', 'consultoken'])].map((slice): [Slice, string] => [slice, '""']);
    return `{"Job":${replace(job.bytes, ...tokens).toString()}}`;
  }
  const member = (name: string, slice: Slice | undefined): string[] =>
    slice ? [`"${name}":${slice.bytes.toString()}`] : [];
  return `{${[...member('JobVersion', jobversion), ...member('Count', count), ...member('Target', target)].join()}}`;
}

export function redact(event: ReleaseEvent): ReleaseEvent {
  const hidden = (json: string | undefined): string | undefined =>
    hasPasswords(json) ? stringifyJson(withoutPasswords(parseJson(json) as JsonObject)) : json;
  if (event.is === 'intent' && event.cluster === 'nomad') {
    const intent = event.intent as Intent;
    const job = pick(Buffer.from(intent.body), 'job').job?.bytes.toString();
    // Nomad takes the tokens out of a job, but keeps its source as it came.
    const isSecret = hasPasswords(intent.from) || TOKEN_IN_SOURCE.test(intent.submission ?? '');
    const submission = isSecret ? undefined : intent.submission;
    return {
      ...event,
      intent: { ...intent, from: hidden(intent.from), submission, body: job ? `{"Job":${hidden(job)}}` : intent.body },
    };
  }
  if (event.is === 'settled' && isObject(event.effect as Json) && 'isCertain' in (event.effect as object)) {
    const effect = event.effect as Effect<string>;
    return { ...event, effect: { ...effect, from: hidden(effect.from), to: hidden(effect.to) } };
  }
  if (event.is !== 'ended') return event;
  return {
    ...event,
    objects: event.objects.map((object) => ({ ...object, spec: withoutPasswords(object.spec) })),
    results: event.results.map((result) => ({ ...result, before: result.before && withoutPasswords(result.before) })),
  };
}

/** Throws a TypeError unless the write is to a job of this namespace. */
export async function restore(
  intent: Intent,
  effect: Effect<string> | undefined,
  namespace: string | undefined,
  history: () => Promise<Job[]>,
): Promise<[Intent, Effect<string> | undefined]> {
  const texts = [intent.from, effect?.from, effect?.to].filter((text) => text !== undefined);
  const isOwn = (text: string): boolean => {
    const job = unlessThrown(() => readJob(Buffer.from(text), MAX_JOB_DEPTH));
    return job?.id === intent.job.id && unlessThrown(() => job.spec.Namespace) === namespace;
  };
  if (intent.job.namespace !== namespace || typeof intent.body !== 'string' || !texts.every(isOwn))
    throw new TypeError('it describes a job of another namespace, or none');
  if (![intent.body, ...texts].some(mayLackPasswords)) return [intent, effect];
  const versions = await history();
  const filled = (text: string | undefined): string | undefined => {
    if (text === undefined) return undefined;
    const job = parseJson(text) as JsonObject;
    const own = versions.filter(({ index }) => index === stringifyJson(job.JobModifyIndex ?? null));
    return stringifyJson(
      withPasswords(
        job,
        [...own, ...versions].map(({ spec }) => spec),
      ),
    );
  };
  const sent = pick(Buffer.from(intent.body), 'job').job?.bytes.toString();
  const body = sent ? `{"Job":${filled(sent)}}` : intent.body;
  return [
    { ...intent, body, from: filled(intent.from) },
    effect && { ...effect, from: filled(effect.from), to: filled(effect.to) },
  ];
}
