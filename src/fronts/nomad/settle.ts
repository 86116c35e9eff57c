// A write whose reply is lost may still be on its way into Raft. Before 2.0.1 Nomad would check the next write's index
// against the old job, and accept both. So the turn, and the lock, are kept for a while longer.
import { setTimeout as sleep } from 'node:timers/promises';
import { type HttpReply, NoReply } from '../../relay/http/message.ts';

/** A commit takes milliseconds. The caller waits too, so that its next read shows whether the write was applied. */
const SETTLE_MS = 2_000;
/** A gateway in between has lost the reply. */
const GATEWAY_FAILURES: ReadonlySet<number> = new Set([502, 504]);

export async function settled(sending: Promise<HttpReply>): Promise<HttpReply> {
  try {
    const reply = await sending;
    if (GATEWAY_FAILURES.has(reply.status)) await sleep(SETTLE_MS);
    return reply;
  } catch (error) {
    if (error instanceof NoReply) await sleep(SETTLE_MS);
    throw error;
  }
}
