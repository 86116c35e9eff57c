import { describe, expect, test } from 'vitest';
import { chooseTarget, planRollback } from '../../../src/release/rollback.ts';
import { image, NEVER, recordModel } from './record-model.ts';

/** Each release is its changes, or those and its status. */
async function rollBack(releases: any[], wanted?: number) {
  const model = recordModel();
  for (const each of releases) await model.release(...([each].flat() as [any, string]));
  const history = await model.history();
  const choice = chooseTarget(history, await history.finished(NEVER), wanted, model.cluster);
  const moves: any[] = [...(await planRollback(choice, [model.cluster], model.history, NEVER)).writes];
  const described = moves.map(
    ({ name, live, target }) => `${name} ${live?.image ?? 'none'} to ${target?.image ?? 'none'}`,
  );
  return { target: choice.target.revision.number, moves, described };
}

const FIRST = { web: image(undefined, 1), job: image(undefined, 1, { isOneShot: true }) };
const SECOND = { web: image(1, 2) };

describe('the target of a rollback', () => {
  test.each([
    ['the revision before the live one', [FIRST, SECOND, { web: image(2, 3) }], 2],
    ['not an undone one', [FIRST, [{ web: image(1, 9) }, 'undone'], SECOND, [{ web: image(2, 9) }, 'undone']], 1],
    ['not one that equals the live one', [FIRST, SECOND, { web: image(2, 2) }], 1],
    ['not one that differs only in a one-shot', [FIRST, SECOND, { job: image(1, 2, { isOneShot: true }) }], 1],
    [
      'the last deployed one, if a failed release has left something',
      [FIRST, SECOND, [{ web: image(2, 9, { undo: 'left', isKept: true }) }, 'failed']],
      2,
    ],
  ])('is %s', async (_name, releases, expected) => {
    expect((await rollBack(releases)).target).toBe(expected);
  });

  test.each([
    [[FIRST], undefined, 'no stored revision of "shop" differs from the live one; these were deployed: 1'],
    [[[FIRST, 'undone']], undefined, /^no stored revision of "shop" was deployed$/],
    [[FIRST, SECOND], 7, '"shop" has no revision 7 to go back to; these were deployed: 1, 2'],
    [[FIRST, [SECOND, 'undone']], 2, 'revision 2 of "shop" was never deployed: it is marked as undone'],
  ])('is refused with the candidates (%#)', async (releases, wanted, message) => {
    await expect(rollBack(releases, wanted)).rejects.toThrow(message);
  });

  test.each([undefined, 2])('is refused if the newest revision cannot be read (%s)', async (wanted) => {
    const { release, stored, history, cluster } = recordModel();
    for (const changes of [FIRST, SECOND, { web: image(2, 3) }]) await release(changes);
    [...stored.values()].at(-1).data = Buffer.from('rubbish');
    const listed = await history();
    const readable = await listed.finished(NEVER);
    expect(() => chooseTarget(listed, readable, wanted, cluster)).toThrow('revision 3 of "shop" cannot be read');
  });
});

describe('a rollback', () => {
  test('moves what differs: it removes what was created since, and creates what was removed', async () => {
    const first = { ...FIRST, same: image(undefined, 1), old: image(undefined, 1) };
    const { described } = await rollBack(
      [first, { ...SECOND, old: image(1, undefined) }, { added: image(undefined, 1) }],
      1,
    );
    expect(described).toEqual(['web 2 to 1', 'old none to 1', 'added 1 to none']);
  });

  test('takes an object that the target lacks back to what its first later write replaced', async () => {
    const { described } = await rollBack(
      [FIRST, { api: image(5, 6), gone: image(5, undefined) }, { api: image(6, 7) }],
      1,
    );
    expect(described).toEqual(['api 7 to 5', 'gone none to 5']);
  });

  test('keeps a count unless a later release has set it, and marks a one-shot', async () => {
    const first = { ...FIRST, api: image(undefined, 1) };
    const second = { ...SECOND, job: image(1, 2, { isOneShot: true }), api: image(1, 2, { setsCount: true }) };
    expect((await rollBack([first, second])).moves).toMatchObject([
      { name: 'web', keepsCount: true, isOneShot: false },
      { name: 'job', isOneShot: true },
      { name: 'api', keepsCount: false },
    ]);
  });
});
