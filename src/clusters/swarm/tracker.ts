// What the command's writes to one service come to, and how that is followed and taken back.
import { type Tracker, unrecoverable } from '../../release/contract.ts';
import type { Action, Change } from '../../release/record.ts';
import type { Effect, Intent } from './effects.ts';
import { RolloutJudge } from './judge.ts';
import { lastLinesOf } from './logs.ts';
import { removeCreated } from './removal.ts';
import type { Session } from './session.ts';
import { changesSpec } from './undo-target.ts';
import { Restoration } from './undo.ts';

export function actionOf(all: readonly Effect[]): Action | undefined {
  const effects = ofLastService(all);
  const isNew = effects.some(({ did }) => did === 'create');
  if (effects.at(-1)?.did === 'remove') return isNew && !replacesRemoved(all) ? undefined : 'removed';
  if (effects.some(({ did }) => did === 'unknown')) return 'changed';
  return isNew ? 'created' : changesSpec(effects.filter((effect) => effect.did === 'update')) ? 'changed' : 'unchanged';
}

export function track(
  { action, effects: all }: Pick<Change<Intent, Effect>, 'action' | 'effects'>,
  session: Session,
): Tracker {
  if (action === 'removed') return unrecoverable('the command removed it');
  const effects = ofLastService(all);
  const unknown = effects.find((effect) => effect.did === 'unknown');
  const known = effects.filter((effect) => 'stored' in effect);
  const last = known.at(-1);
  if (unknown || !last) return unrecoverable(unknown?.reason ?? '');

  const { id, stored } = last;
  const updates = effects.filter((effect) => effect.did === 'update');
  const judge = new RolloutJudge({ stored, updates });
  const written = { session, id, judge };
  const restoration = new Restoration(written, updates);
  return {
    get isOneShot() {
      return judge.workload === 'one-shot';
    },
    get mayBeOneShot() {
      return judge.workload === 'undecided';
    },
    get isBystander() {
      return action === 'unchanged' && updates[0]?.wasDown === true && !this.isOneShot;
    },
    awaitedAs: id,
    watch: session.watch(id, judge),
    lastLines: async (count, signal) =>
      judge.lastFailure ? lastLinesOf(judge.lastFailure, count, session, signal) : [],
    async undo(options) {
      if (action !== 'created') return restoration.run(options);
      if (replacesRemoved(all))
        return { outcome: 'left', reason: 'it stands in for a service that the command removed' };
      return removeCreated(
        written,
        known.map((effect) => effect.stored),
        options,
      );
    },
  };
}

/** A name can pass from one service to another. */
function ofLastService(effects: readonly Effect[]): Effect[] {
  return effects.filter(({ id }) => id === effects.at(-1)?.id);
}

/** Whether the command removed a service of this name that it had not created. */
function replacesRemoved(effects: readonly Effect[]): boolean {
  const isOwn = (id: string): boolean => effects.some((effect) => effect.id === id && effect.did === 'create');
  return effects.some(({ did, id }) => did === 'remove' && !isOwn(id));
}
