// Puts back what a failed deploy changed. The writes go out before any wait, since a cancelled CI job has only seconds left.
import { anyOf, sleep, unlessAborted, withTimeout } from '../abort.ts';
import { PermanentError, type Tracked, type Undone } from './contract.ts';
import type { Deps } from './deps.ts';
import { RETRY_MS } from './retry.ts';
import { describeVerdict, isTroubled, STALL_MS, subjectOf, type Verdict } from './verdicts.ts';
import { awaitRollouts, type Rollout } from './wait.ts';

export interface UndoRequest {
  readonly changes: readonly Tracked[];
  /** What the wait saw of them, if there was one. */
  readonly rollouts: readonly Rollout<Tracked>[];
  /** For each change whose logs are being read: resolves when they have been. */
  readonly evidence: ReadonlyMap<Tracked, Promise<unknown>>;
  readonly capMs: number | undefined;
  /** The user will not wait. Each write is still tried once. */
  readonly abandon: AbortSignal;
  readonly lost: AbortSignal;
}

export interface Undo {
  readonly change: Tracked;
  readonly outcome: Undone['outcome'];
  /** How a one-shot ended. */
  readonly ending?: Verdict;
  /** The earlier spec is stored, and the user did not wait for it to run. */
  readonly isUnconfirmed?: boolean;
  /** Present if the object is known not to be as it was before the command, or a one-shot has not ended. */
  readonly problem?: string;
}

export async function undoChanges(request: UndoRequest, deps: Deps): Promise<Undo[]> {
  const { changes, rollouts } = request;
  const later = removedLater(changes, rollouts);
  const settings = changes.filter(({ isSetting, action }) => isSetting && action !== 'created');
  const last = changes.filter((change) => change.goesBackLast && !later.includes(change));
  const first = changes.filter((change) => ![later, settings, last].some((group) => group.includes(change)));

  const results = new Map<Tracked, Undone>();
  const firstSent = sendAll(settings, results, request, deps).then(() => sendAll(first, results, request, deps));
  const oneShots = firstSent.then(() => awaitOneShots(results, request, deps));
  const allSent = (async () => {
    await firstSent;
    if (later.length === 0) return sendAll(last, results, request, deps);
    const names = later.map(({ name }) => name).join(', ');
    if ([...results.values()].some(({ outcome }) => outcome === 'one-shot'))
      deps.progress.say(`these are new, and stay until all that runs once has ended: ${names}`);
    const isLeftRunning = (await oneShots).some(({ problem }) => problem);
    if (isLeftRunning || leftOf(results).some(({ mayBeOneShot }) => mayBeOneShot)) {
      for (const change of later) results.set(change, { outcome: 'left', reason: 'a one-shot may still be using it' });
      for (const change of last)
        results.set(change, { outcome: 'left', reason: 'a new service may be using its volume' });
      return;
    }
    await sendAll(later, results, request, deps);
    await sendAll([...last, ...leftOf(results)], results, request, deps);
  })();
  await firstSent;
  const restoredFirst = new Map(results);
  const restores = awaitRestores(restoredFirst, request, deps);
  await allSent;
  const rest = new Map([...results].filter(([change, undone]) => restoredFirst.get(change) !== undone));
  const followed = (await Promise.all([oneShots, restores, awaitRestores(rest, request, deps)])).flat();
  const dependants = await awaitDependants(results, request, deps);
  const byChange = new Map([...followed, ...dependants].map((undo) => [undo.change, undo]));
  return [...results].map(([change, undone]) => {
    if (undone.outcome === 'left') deps.progress.finish(subjectOf(change), `left as it is: ${undone.reason}`);
    const problem = undone.outcome === 'left' ? undone.reason : undefined;
    return byChange.get(change) ?? { change, outcome: undone.outcome, problem };
  });
}

/** A migration that is let finish may be using a database that the same deploy created. */
function removedLater(changes: readonly Tracked[], rollouts: readonly Rollout<Tracked>[]): Tracked[] {
  const seen = new Map(rollouts.map((rollout) => [rollout.object, rollout]));
  const runsOnce = (change: Tracked): boolean => Boolean(change.isOneShot || change.mayBeOneShot);
  const hasEnded = (change: Tracked): boolean => {
    const { verdict } = seen.get(change) ?? {};
    return change.isOneShot === true && verdict !== undefined && verdict.state !== 'timed out';
  };
  if (changes.filter(runsOnce).every(hasEnded)) return [];
  return changes.filter((change) => {
    const { finding } = seen.get(change) ?? {};
    return change.action === 'created' && !runsOnce(change) && !(finding && isTroubled(finding));
  });
}

function leftOf(results: ReadonlyMap<Tracked, Undone>): Tracked[] {
  return [...results].filter(([, { outcome }]) => outcome === 'left').map(([change]) => change);
}

/** Sends side by side, so that one object's trouble delays no other. It gives up when none has gone back for long. */
async function sendAll(
  changes: readonly Tracked[],
  results: Map<Tracked, Undone>,
  request: UndoRequest,
  deps: Deps,
): Promise<void> {
  const stalled = anyOf([request.lost]);
  const startTimer = (): (() => void) => deps.clock.timer(request.capMs ?? STALL_MS, () => stalled.abort());
  let cancel = startTimer();
  let goneBack = 0;
  const sendOne = async (change: Tracked): Promise<void> => {
    await request.evidence.get(change);
    const undone = await send(change, stalled.signal, request, deps);
    results.set(change, undone);
    const { outcome } = undone;
    if (outcome === 'left') return;
    if (outcome === 'removed' || outcome === 'stopped') deps.progress.finish(subjectOf(change), outcome);
    goneBack++;
    cancel();
    cancel = startTimer();
  };
  // An earlier spec is refused while another object of the deploy holds its port, so what was left is tried again.
  for (let round = changes; round.length > 0; ) {
    goneBack = 0;
    await Promise.all(round.map(sendOne));
    const mayGoNow = goneBack > 0 && !stalled.signal.aborted;
    round = mayGoNow ? round.filter((change) => results.get(change)?.outcome === 'left') : [];
  }
  cancel();
  stalled.abort();
}

async function send(
  change: Tracked,
  signal: AbortSignal,
  { abandon }: UndoRequest,
  { clock, progress, context }: Deps,
): Promise<Undone> {
  let obstacle = 'the undo was cut short';
  do {
    try {
      return await change.undo({ context, signal });
    } catch (error) {
      if (signal.aborted) break;
      const { message } = error as Error;
      if (message !== obstacle)
        progress.update(
          subjectOf(change),
          error instanceof PermanentError ? message : `not put back yet, trying again: ${message}`,
        );
      obstacle = message;
      if (error instanceof PermanentError) break;
    }
    await sleep(clock, RETRY_MS, signal);
  } while (!signal.aborted && !abandon.aborted);
  return { outcome: 'left', reason: obstacle };
}

async function awaitRestores(
  results: ReadonlyMap<Tracked, Undone>,
  { capMs, abandon, lost }: UndoRequest,
  deps: Deps,
): Promise<Undo[]> {
  const restored = [...results].flatMap(([change, undone]) =>
    'watch' in undone && undone.watch
      ? [{ kind: change.kind, name: change.name, change, ...undone, watch: undone.watch }]
      : [],
  );
  if (restored.length === 0) return [];
  // If the job is killed now, this is the last line of its log.
  const specs = restored.filter(({ change }) => !change.isSetting);
  const count = specs.length === 1 ? `spec of ${specs[0]?.name} is` : `specs of ${specs.length} objects are`;
  if (specs.length > 0) deps.progress.say(`the earlier ${count} stored again, and the cluster is going back`);
  const rollouts = await awaitRollouts(restored, { capMs, stops: [abandon, lost] }, deps);
  return rollouts.map(({ object: { change, outcome, caveat }, verdict }) => {
    if (!verdict) return { change, outcome, isUnconfirmed: true, problem: caveat };
    if (verdict.state === 'healthy') return { change, outcome, problem: caveat };
    return { change, outcome, problem: `its earlier spec is stored, but not running (${describeVerdict(verdict)})` };
  });
}

/** What the deploy left unchanged may have failed with the rest, or may read a setting that has gone back. */
async function awaitDependants(
  results: ReadonlyMap<Tracked, Undone>,
  { rollouts, capMs, abandon, lost }: UndoRequest,
  deps: Deps,
): Promise<Undo[]> {
  const restored = [...results].filter(([, { outcome }]) => outcome === 'restored' || outcome === 'rolled back');
  if (restored.length === 0 || leftOf(results).length > 0) return [];
  const hasFailed = (change: Tracked): boolean =>
    rollouts.some(({ object, finding }) => object === change && finding && isTroubled(finding));
  const isSettingBack = restored.some(([{ isSetting }]) => isSetting);
  const dependants = [...results.keys()]
    .filter((change) => change.action === 'unchanged' && !change.isSetting && !change.isOneShot && !change.isBystander)
    .filter((change) => isSettingBack || hasFailed(change));
  // The failures until now are the failed release's. This look also shows whether it was down before the deploy.
  const excuse = (signal: AbortSignal): Promise<unknown> =>
    Promise.allSettled(dependants.map(({ watch }) => unlessAborted(watch.look(true, signal), signal)));
  await withTimeout(capMs ?? STALL_MS, [abandon, lost], excuse, deps.clock);
  const watched = dependants.filter(({ isBystander }) => !isBystander);
  const ends = await awaitRollouts(watched, { capMs, stops: [abandon, lost] }, deps);
  return ends.map(({ object: change, verdict }) => {
    // What another writer has replaced is that writer's affair.
    if (!verdict || verdict.state === 'healthy' || verdict.state === 'replaced')
      return { change, outcome: 'unchanged', isUnconfirmed: !verdict };
    const problem = `the deploy did not change it, but it has not recovered (${describeVerdict(verdict)})`;
    return { change, outcome: 'unchanged', problem };
  });
}

async function awaitOneShots(
  results: ReadonlyMap<Tracked, Undone>,
  { rollouts, capMs, abandon, lost }: UndoRequest,
  deps: Deps,
): Promise<Undo[]> {
  const oneShots = [...results].filter(([, { outcome }]) => outcome === 'one-shot').map(([change]) => change);
  // One that has used up its hour gets no second. The user's own limit is given again, as for the rest of the undo.
  const known = rollouts.filter(
    ({ object, verdict }) => oneShots.includes(object) && verdict && (verdict.state !== 'timed out' || !capMs),
  );
  const open = oneShots.filter((change) => !known.some(({ object }) => object === change));
  for (const change of open) deps.progress.say(`${subjectOf(change)} runs once, so it is left to finish`);
  const watched = open.map(({ kind, name, watch }) => ({ kind, name, watch }));
  const awaited = await awaitRollouts(watched, { capMs, stops: [abandon, lost] }, deps);
  const ends = [...known, ...awaited.map((rollout, at) => ({ ...rollout, object: open[at] as Tracked }))];
  return ends.map(({ object: change, verdict, finding }) => {
    if (verdict && verdict.state !== 'timed out') return { change, outcome: 'one-shot', ending: verdict };
    const status = finding ? ` (${finding.detail})` : '';
    return { change, outcome: 'one-shot', problem: `it runs once and has not ended${status}, so it was left to run` };
  });
}
