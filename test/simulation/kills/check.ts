// What must hold once a history has ended. It reads the stored records by itself, so it shares no fault with their reader.
import { gunzipSync } from 'node:zlib';
import { imageOf, isJob, type State } from './engine.ts';
import { describe, type Release, specsOf } from './stack.ts';
import type { Run, Trial } from './trial.ts';

export interface Violation {
  kind: 'mixed' | 'down' | 'lost-edit' | 'one-shot' | 'false-record' | 'false-exit' | 'crash';
  detail: string;
}

/** Oldest first. A revision that has only a journal has no `ended`. */
export function recordsIn({ configs }: State): { revision: number; actor: string; ended?: any }[] {
  const pieces = configs.filter(({ Spec }) => /^specgate-(journal|release)-/.test(Spec.Name));
  const batchOf = ({ Spec }) => Number(Spec.Name.split('-').at(-3));
  const records = new Map();
  for (const { Spec } of pieces.sort((a, b) => batchOf(a) - batchOf(b))) {
    const { revision, events } = JSON.parse(gunzipSync(Buffer.from(Spec.Data, 'base64')).toString());
    const ended = events.find(({ is }) => is === 'ended');
    if (ended || !records.has(revision)) records.set(revision, { revision, actor: events[0].actor, ended });
  }
  return [...records.values()].sort((a, b) => a.revision - b.revision);
}

/** `before` is the release that was live when the history began. */
export function check({ engine: { state }, runs, edits }: Trial, before: Release): Violation[] {
  const found: Violation[] = [];
  const expect = (holds: unknown, kind: Violation['kind'], detail: string) => holds || found.push({ kind, detail });
  const shapeOf = (run?: Run) => describe(specsOf((run?.command as Release) ?? before));
  const releases = runs.filter(({ command }) => command.is !== 'recover');
  const actual = describe(state.services.map(({ Spec }) => Spec));
  const isWhole = [undefined, ...releases].some((run) => shapeOf(run) === actual);
  expect(isWhole, 'mixed', `the cluster has ${actual}`);

  for (const { ID, Spec } of state.services.filter((each) => !isJob(each.Spec))) {
    const [image, { Replicas }] = [imageOf(Spec.TaskTemplate), Spec.Mode.Replicated];
    const up = state.tasks.filter((task) => task.ServiceID === ID && task.Status.State === 'running');
    expect(up.length === Replicas, 'down', `${up.length} of ${Replicas} tasks of ${image} run`);
    const { labels = [], replicas = 1 } = edits.get(Spec.Name) ?? {};
    const isKept = Replicas === replicas && labels.every((label) => label in Spec.Labels);
    expect(
      isKept,
      'lost-edit',
      `${Spec.Name} has ${Replicas} replicas and the labels ${Object.keys(Spec.Labels).join(' ')}`,
    );
  }

  expect(new Set(state.runs).size === state.runs.length, 'one-shot', `these have run: ${state.runs.join(' ')}`);
  expect(state.harms.length === 0, 'one-shot', state.harms.join('; '));

  const records = recordsIn(state);
  const live = records.findLast(({ ended }) => ended?.status === 'deployed');
  const newest = records.at(-1);
  expect(newest.ended, 'false-record', `revision ${newest.revision} has no end`);
  expect(!newest.ended || newest.ended.live === live?.revision, 'false-record', 'another revision is named as live');
  const recorded = live && describe(live.ended.objects.map(({ spec }) => spec));
  const isTrue = recorded === actual && shapeOf(releases.find(({ actor }) => actor === live.actor)) === actual;
  expect(!isWhole || isTrue, 'false-record', `revision ${live?.revision} has ${recorded}, and the cluster ${actual}`);
  for (const { revision, ended } of records)
    expect(ended?.status !== 'failed', 'false-record', `revision ${revision} is marked as failed`);

  for (const { actor, exit, command } of runs) {
    const status = records.findLast((each) => each.actor === actor)?.ended?.status;
    const isRefused = command.is !== 'recover' && 'verifyExit' in command && command.verifyExit !== 0;
    expect(!isRefused || status !== 'deployed', 'false-record', `${actor} is deployed, though it failed --verify`);
    if (exit === undefined) continue;
    const agrees = command.is === 'recover' ? exit === 0 : (exit === 0) === (status === 'deployed');
    // Exit 5 says that the lock was lost, and that another process decides.
    expect(agrees || exit === 5, 'false-exit', `${actor} exits with ${exit}, and its record says ${status}`);
  }
  return found;
}
