// What the command's writes to one service come to, and how that is followed and taken back.
import type { JsonObject } from '../../json/value.ts';
import { type Tracker, unrecoverable, type Watch } from '../../release/contract.ts';
import type { Action, Change } from '../../release/record.ts';
import type { Effect, Intent } from './effects.ts';
import { howToRunAgain } from './failed-run.ts';
import { RolloutJudge } from './judge.ts';
import { lastLinesOf } from './logs.ts';
import { noteGained, recreate, removeCreated, wouldRunAgain } from './removal.ts';
import type { Session } from './session.ts';
import { gainedVolumes, writableVolumes } from './specs.ts';
import { changesSpec } from './undo-target.ts';
import { Restoration } from './undo.ts';
import type { Update } from './update.ts';

export function actionOf(all: readonly Effect[]): Action | undefined {
  const effects = ofLastService(all);
  const isNew = effects.some(({ did }) => did === 'create');
  if (effects.at(-1)?.did === 'remove') return isNew && !removedService(all) ? undefined : 'removed';
  if (effects.some(({ did }) => did === 'unknown')) return 'changed';
  return isNew ? 'created' : changesSpec(effects.filter((effect) => effect.did === 'update')) ? 'changed' : 'unchanged';
}

export function track(
  { action, effects: all }: Pick<Change<Intent, Effect>, 'action' | 'effects'>,
  session: Session,
): Tracker {
  const removed = removedService(all);
  if (action === 'removed') {
    const gone = unrecoverable('the command removed it');
    return removed
      ? {
          ...gone,
          isOneShot: wouldRunAgain(removed),
          goesBackLast: writableVolumes(removed.before.TaskTemplate).length > 0,
          undo: (options) => recreate(session, removed, options),
        }
      : gone;
  }
  const effects = ofLastService(all);
  const unknown = effects.find((effect) => effect.did === 'unknown');
  const known = effects.filter((effect) => 'stored' in effect);
  const last = known.at(-1);
  if (unknown || !last) return unrecoverable(unknown?.reason ?? '');

  const { id, stored } = last;
  const updates = effects.filter((effect) => effect.did === 'update');
  const judge = new RolloutJudge({ stored, updates });
  const written = { session, id, judge };
  noteGained(written, gainedVolumes(action === 'created' ? undefined : updates[0]?.before, stored));
  const restoration = new Restoration(written, updates);
  const watch = session.watch(id, judge);
  const advice = action === 'unchanged' && howToRunAgain(stored, updates[0]?.tasks ?? []);
  return {
    get isOneShot() {
      return judge.workload === 'one-shot';
    },
    get mayBeOneShot() {
      return judge.workload === 'undecided';
    },
    get isBystander() {
      const isNeeded = this.isOneShot || updates.some(({ mustPass }) => mustPass);
      return action === 'unchanged' && updates[0]?.wasDown === true && !isNeeded;
    },
    awaitedAs: id,
    watch: advice ? advising(watch, advice) : watch,
    lastLines: async (count, signal) =>
      judge.lastFailure ? lastLinesOf(judge.lastFailure, count, session, signal) : [],
    async undo(options) {
      if (action !== 'created') return restoration.run(options);
      const undone = await removeCreated(
        written,
        known.map((effect) => effect.stored),
        options,
      );
      return removed && undone.outcome === 'removed' ? recreate(session, removed, options) : undone;
    },
  };
}

function advising(watch: Watch, advice: string): Watch {
  const look: Watch['look'] = async (excused, signal) => {
    const finding = await watch.look(excused, signal);
    return finding.state === 'failed' || finding.state === 'paused'
      ? { ...finding, detail: `${finding.detail}; ${advice}` }
      : finding;
  };
  return { ...watch, look };
}

/** A name can pass from one service to another. */
function ofLastService(effects: readonly Effect[]): Effect[] {
  return effects.filter(({ id }) => id === effects.at(-1)?.id);
}

export function specsOf({ action, effects: all }: Change<Intent, Effect>): { before?: JsonObject; after?: JsonObject } {
  const effects = ofLastService(all);
  const [first] = effects;
  const before = removedService(all)?.before ?? (first && 'before' in first ? first.before : undefined);
  return { before, after: action === 'removed' ? undefined : effects.findLast((effect) => 'stored' in effect)?.stored };
}

/** A service of this name that the command removed and had not created, as it was before the command's first write. */
function removedService(effects: readonly Effect[]): Pick<Update, 'before' | 'tasks'> | undefined {
  const removals = effects.filter(({ did }) => did === 'remove');
  const firsts = removals.map(({ id }) => effects.find((effect) => effect.id === id));
  return firsts.findLast((first) => first !== undefined && 'before' in first);
}
