// One write during its turn: send, and after each refusal as stale, read, decide and perhaps send again.
import { type Decision, decide, type Snapshot } from './decide.ts';
import type { Sender } from './sender.ts';
import type { Precondition, Reading, Result, Rewrite, Sent, Write } from './write.ts';

export interface AttemptOptions<Reply> {
  readonly sender: Sender<Reply>;
  readonly deadline: AbortSignal;
  readonly maxAttempts: number;
  /** A reading made during this turn, before any send. With it, a send that is known to be stale is skipped. */
  readonly reading?: Reading;
}

export async function attempt<Reply>(write: Write<Reply>, options: AttemptOptions<Reply>): Promise<Result<Reply>> {
  const { precondition, policy } = write;
  const { sender, deadline, maxAttempts } = options;
  const send = (rewrite?: Rewrite): Promise<Sent<Reply>> => sender.send(rewrite);
  if (!precondition) return { ...(await send()), outcome: 'forwarded', paths: [] };

  let attempts = 0;
  const { reading } = options;
  if (reading && reading.current.version !== precondition.version) {
    // Only a send can show the caller's rights or fetch the upstream's refusal, so other decisions take the usual way.
    const decision = decide(policy, reading.base, reading.current, precondition);
    const rewrite = toRewrite(decision, reading.current);
    if (rewrite && (await acknowledgement(precondition, rewrite, reading.current, deadline)) === undefined) {
      const sent = await send(rewrite);
      if (sent.status !== 'stale') return { ...sent, outcome: decision.outcome, paths: decision.paths };
      attempts++;
    }
  }

  const refusal = await send();
  if (refusal.status !== 'stale') return { ...refusal, outcome: 'forwarded', paths: [] };
  for (attempts++; attempts < maxAttempts; attempts++) {
    const read = await sideRead(write, deadline);
    if (!read) return { ...refusal, outcome: policy === 'strict' ? 'conflict' : 'unknown-base', paths: [] };
    const decision = decide(policy, read.base, read.current, precondition);
    const { outcome, paths } = decision;
    const rewrite = toRewrite(decision, read.current);
    if (!rewrite) return { ...refusal, outcome, paths };
    const reply = await acknowledgement(precondition, rewrite, read.current, deadline);
    if (reply !== undefined) return { status: 'applied', reply, outcome, paths };
    const sent = await send(rewrite);
    if (sent.status !== 'stale') return { ...sent, outcome, paths };
  }
  return { ...refusal, outcome: 'conflict', paths: [] };
}

/** Undefined if it fails: the sidecar never guesses, and the read's own span records why. */
export async function sideRead<Reply>(write: Write<Reply>, deadline: AbortSignal): Promise<Reading | undefined> {
  const reading = await write.precondition?.read(deadline).catch(() => undefined);
  if (reading) write.observer.compared(reading.current.version);
  return reading;
}

function toRewrite(decision: Decision, { version }: Snapshot): Rewrite | undefined {
  if (decision.outcome === 'merged') return { version, spec: decision.spec };
  return decision.outcome === 'rebased' ? { version } : undefined;
}

async function acknowledgement<Reply>(
  precondition: Precondition<Reply>,
  { spec }: Rewrite,
  current: Snapshot,
  deadline: AbortSignal,
): Promise<Reply | undefined> {
  return spec === undefined ? undefined : precondition.acknowledge?.(spec, current, deadline).catch(() => undefined);
}
