// Judges one killed deploy: the cluster ends wholly old or wholly new, and `releases --json` says which.
import { isDeepStrictEqual } from 'node:util';

/** The release that each object has, and under `tasks` that of each running task. */
export type State = Record<string, string>;

export const PHASES = ['no record yet', 'writing', 'waiting', 'undoing', 'ended', 'not killed'] as const;
export const ENDINGS = ['recover', 'next deploy', 'sidecars'] as const;

export interface Attempt {
  /** Also its actor. */
  id: string;
  bad: boolean;
  wants: State;
}

export interface Trial extends Attempt {
  before: State;
  /** How far it had come when it was killed. */
  phase: (typeof PHASES)[number];
  ending?: (typeof ENDINGS)[number];
  next?: Attempt;
  /** It already ran when the next deploy could first have had the lock. */
  wasUp?: boolean;
  /** Of `recover`, of the next deploy, or of a deploy that was not killed. */
  exit?: number;
  /** How many times a sidecar took it up. */
  takenUp?: number;
  /** From the kill. */
  undoStartMs?: number;
  after: State;
  listed: { releases: any[]; live?: number; drift?: unknown[] };
}

export const UNDO_WITHIN_MS = 45_000;
const EXIT_FAILED_ROLLOUT = 3;

export const isOpen = ({ phase }: Pick<Trial, 'phase'>) => ['writing', 'waiting', 'undoing'].includes(phase);

export const isWhole = (state: State, { before, wants }: Pick<Trial, 'before' | 'wants'>) =>
  [before, wants].some((each) => isDeepStrictEqual(each, state));

export function checkTrial(trial: Trial): string[] {
  const { before, after, phase, ending, next, exit, listed } = trial;
  const entryOf = ({ id }: Attempt) => listed.releases.find(({ actor }) => actor === id);
  const [own, following] = [entryOf(trial), next && entryOf(next)];
  const status = own?.adoptedBy && own.adoptedBy === following?.revision ? 'adopted' : own?.status;
  const expected = following?.status === 'deployed' ? next.wants : status === 'deployed' ? trial.wants : before;
  const last = next ?? (phase === 'not killed' ? trial : undefined);
  const lastDeployed = listed.releases.findLast((entry) => entry.status === 'deployed');
  // A recovery resumes the wait. The next deploy does not, and takes over a release that is still rolling out.
  const mustStay = phase === 'waiting' ? !next || trial.wasUp : phase === 'ended' || phase === 'not killed';
  const problems = [
    !isDeepStrictEqual(after, expected) &&
      `is ${status ?? 'not listed'}, so the cluster should have ${JSON.stringify(expected)}, and it has ${JSON.stringify(after)}`,
    !own && phase !== 'no record yet' && 'has lost its record',
    own && !['deployed', 'undone', 'adopted'].includes(status) && `was left ${status}`,
    trial.bad && status === 'deployed' && 'cannot run, and counts as deployed',
    !trial.bad && mustStay && status !== 'deployed' && 'was good and complete, and did not stay',
    next && following?.status !== (next.bad ? 'undone' : 'deployed') && `has a successor that is ${following?.status}`,
    exit !== undefined && exit !== (last?.bad ? EXIT_FAILED_ROLLOUT : 0) && `ended with exit ${exit}`,
    listed.live !== lastDeployed?.revision && `shows revision ${listed.live} as live`,
    listed.drift?.length > 0 && `shows drift: ${JSON.stringify(listed.drift)}`,
    ending === 'sidecars' && trial.takenUp !== (own?.recoveredBy ? 1 : 0) && `was taken up ${trial.takenUp} times`,
    trial.undoStartMs > UNDO_WITHIN_MS && `waited ${trial.undoStartMs} ms for its undo`,
  ];
  return problems.filter(Boolean).map((what) => `${trial.id} (${phase}, ${ending ?? 'by itself'}) ${what}`);
}
