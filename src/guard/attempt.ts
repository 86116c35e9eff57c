// One write during its turn: send it, and each time that it is refused as stale, read, decide and perhaps send again.
import { same } from './compare.ts';
import { type Decision, decide, type Policy, type Snapshot } from './decide.ts';
import type { Json } from '../json/value.ts';
import type { Precondition, Reading, Result, Sent, Write, WriteObserver } from './contract.ts';

/** A request that the precondition has made conditional on a newer version. */
export interface Rewritten {
  readonly version: string;
  readonly request: unknown;
}

export interface Sender<Reply> {
  /** Sends once, unchanged unless `rewritten` is given. `riders` observe the other writes whose edits it carries. */
  send(rewritten?: Rewritten, riders?: readonly WriteObserver[]): Promise<Sent<Reply>>;
}

export interface AttemptOptions<Reply> {
  readonly sender: Sender<Reply>;
  readonly deadline: AbortSignal;
  readonly sendsLeft: number;
  /** Read during this turn, before any send. With it, a send that is known to be stale is skipped. */
  readonly current?: Snapshot;
}

/** What to do about a stale write. */
type Step<Reply> = Pick<Result<Reply>, 'outcome' | 'paths' | 'reason'> &
  (
    | { readonly action: 'refuse' }
    | { readonly action: 'acknowledge'; readonly reply: Reply }
    | ({ readonly action: 'resend' } & Rewritten)
  );

export async function attempt<Reply>(write: Write<Reply>, options: AttemptOptions<Reply>): Promise<Result<Reply>> {
  const { precondition } = write;
  const { sender, deadline, current } = options;
  if (!precondition) return { ...(await sender.send()), outcome: 'forwarded', paths: [] };

  let { sendsLeft } = options;
  // One send is kept for the unchanged request: only that can show the caller's rights or fetch the upstream's refusal.
  if (current && current.version !== precondition.version && sendsLeft > 1) {
    const step = await nextStep(write, precondition, current, deadline);
    if (step.action === 'resend') {
      const sent = await sender.send(step);
      if (sent.status !== 'stale') return { ...sent, outcome: step.outcome, paths: step.paths };
      sendsLeft--;
    }
  }

  const stale = await sender.send();
  if (stale.status !== 'stale') return { ...stale, outcome: 'forwarded', paths: [] };
  for (sendsLeft--; sendsLeft > 0; sendsLeft--) {
    const step = await nextStep(write, precondition, await readCurrent(write, deadline), deadline);
    const { outcome, paths, reason } = step;
    if (step.action === 'refuse') return { ...stale, outcome, paths, reason };
    if (step.action === 'acknowledge') return { status: 'applied', reply: step.reply, outcome, paths };
    const sent = await sender.send(step);
    if (sent.status !== 'stale') return { ...sent, outcome, paths };
  }
  return { ...stale, outcome: 'conflict', paths: [] };
}

/** Undefined if the read fails: the sidecar never guesses, and the read's own span records why. */
export async function readCurrent(write: Write<unknown>, deadline: AbortSignal): Promise<Snapshot | undefined> {
  const current = await write.precondition?.current(deadline).catch(() => undefined);
  if (current) write.observer.compared(current.version);
  return current;
}

async function nextStep<Reply>(
  { policy, observer }: Write<Reply>,
  precondition: Precondition<Reply, unknown>,
  current: Snapshot | undefined,
  deadline: AbortSignal,
): Promise<Step<Reply>> {
  const undecided = {
    action: 'refuse',
    outcome: policy === 'strict' ? 'conflict' : 'unknown-base',
    paths: [],
  } as const;
  const base = current && (await precondition.base(current, deadline).catch(() => undefined));
  if (!current || !base) return undecided;
  try {
    const decision = await judge(policy, precondition, { base, current }, deadline);
    if (decision.outcome === 'conflict' || decision.outcome === 'unknown-base')
      return { action: 'refuse', ...decision };
    const { outcome, paths } = decision;
    const merged = decision.outcome === 'merged' ? decision.spec : undefined;
    const reply = merged === undefined ? undefined : await precondition.acknowledge?.(merged, current, deadline);
    if (reply !== undefined) return { action: 'acknowledge', reply, outcome, paths };
    const request = precondition.rewrite(current, merged);
    return { action: 'resend', version: current.version, request, outcome, paths };
  } catch (error) {
    observer.comparisonFailed(error);
    return undecided;
  }
}

/** The policy's decision, unless another possible base would give another result or the front objects. */
export async function judge(
  policy: Policy,
  precondition: Precondition<unknown, unknown>,
  reading: Reading,
  deadline: AbortSignal,
): Promise<Decision> {
  const decision = decide(policy, reading.base, reading.current, precondition);
  if (decision.outcome === 'conflict') return decision;
  const spec = (): Json | undefined => resultingSpec(decision, precondition, reading);

  const laterReads = precondition.laterReads ? await precondition.laterReads(reading.current, deadline) : [];
  if (!laterReads) return { outcome: 'unknown-base', paths: [] };
  for (const later of laterReads) {
    const other = decide(policy, later.base, later.current, precondition);
    if (other.outcome === 'conflict') return other;
    if (decision.outcome === 'rebased' && other.outcome === 'rebased') continue;
    if (!same(spec(), resultingSpec(other, precondition, later), precondition.shape)) {
      return { outcome: 'conflict', paths: decision.paths.length > 0 ? decision.paths : other.paths };
    }
  }

  const objection = await precondition.objection?.(spec, reading, deadline);
  return objection ? { outcome: 'conflict', ...objection } : decision;
}

/** The spec that a rebased or merged write would carry. Undefined if the client's body cannot be read. */
export function resultingSpec(
  decision: Decision,
  { edit }: Precondition<unknown, unknown>,
  { base, current }: Reading,
): Json | undefined {
  return decision.outcome === 'merged' ? decision.spec : edit?.spec(base, current);
}
