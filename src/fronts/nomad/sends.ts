// Sends job writes. Nomad goes on with a write whose connection was closed, and before 2.0.1 it would check the next
// write against the old job and accept both. So a write that has gone out keeps its connection past its deadline.
import { setTimeout as sleep } from 'node:timers/promises';
import { unlessAborted } from '../../abort.ts';
import type { JobRef, JobRequest } from '../../clusters/nomad/api.ts';
import { MAX_WAITING } from '../../clusters/nomad/pools.ts';
import { jobName } from '../../clusters/nomad/regions.ts';
import { LostReply, NotSent, type Sent } from '../../guard/contract.ts';
import type { CallOptions, HttpClient } from '../../relay/http/client.ts';
import { type HttpReply, type HttpRequest, NoReply } from '../../relay/http/message.ts';
import type { Logger } from '../../telemetry/log.ts';
import { truncate } from '../../telemetry/truncate.ts';
import type { FrontContext } from '../front.ts';
import { classify } from './replies.ts';

/** Past this many overdue writes no other is sent. Over TCP the pool as a rule runs out of connections first. */
const MAX_OVERDUE = 64;
const HELD = 'Nomad has not answered a write, so the job takes no other until it does';
const PROBE = { timeoutMs: 5_000, pauseMs: 500 };

export class Sends {
  readonly #client: HttpClient;
  readonly #log: Logger;
  /** An overdue write's body no longer counts against `--max-buffered`, since its caller has been answered. */
  readonly #maxOverdueBytes: number;
  readonly #overdue = { writes: 0, bytes: 0 };

  constructor(client: HttpClient, { telemetry, budget }: FrontContext) {
    this.#client = client;
    this.#log = telemetry.log;
    this.#maxOverdueBytes = budget.maxBytes / 4;
    telemetry.meter
      .createObservableGauge('specgate.nomad.overdue_writes', {
        description: 'Writes that timed out or lost their reply, and keep their turn until Nomad answers',
      })
      .addCallback((result) => result.observe(this.#overdue.writes));
  }

  /** Overdue writes can hold every connection for good, and requests that time out stay in the pool's queue. */
  get isBackedUp(): boolean {
    return this.#overdue.writes > 0 && this.#client.waiting >= MAX_WAITING;
  }

  /** Throws NotSent if the write did not go out, and a LostReply if it did and has no reply by the deadline. */
  async send(job: JobRef, message: HttpRequest, options: CallOptions, deadline: AbortSignal): Promise<Sent<HttpReply>> {
    const { writes, bytes } = this.#overdue;
    if (writes >= MAX_OVERDUE || bytes >= this.#maxOverdueBytes) {
      throw new NotSent('queue-full', `Nomad has yet to answer ${writes} earlier writes`);
    }
    if (deadline.aborted) throw new NotSent('wait-timeout', "the write's time ran out (--write-timeout)");

    const cancel = new AbortController();
    const { reply, isConnected } = this.#client.start(message, { ...options, signal: cancel.signal });
    const sending = reply.then(classify);
    const sent = await unlessAborted(sending, deadline).catch((error: unknown) => {
      throw error instanceof NoReply ? new LostReply(error) : error;
    });
    if (sent) return sent;

    if (!isConnected()) {
      cancel.abort();
      throw new NotSent('wait-timeout', 'no connection to Nomad could be had in time (--write-timeout)');
    }
    void this.#logOverdue(job, message.body?.length ?? 0, sending);
    throw new LostReply(this.#client.failure(new Error('timed out'), message.method, deadline), sending);
  }

  /**
   * Resolves when Nomad's leader answers again. An agent gives up on a stalled server after 40 s, and a gateway sooner,
   * while the server still has the write.
   */
  untilAnswering(address: JobRequest, bytes: number): Promise<void> {
    return this.#counted(bytes, this.#awaitLeader(address));
  }

  async #awaitLeader(address: JobRequest): Promise<void> {
    if (await this.#hasLeader(address)) return;
    this.#log.warn(logFields(address.job), HELD);
    do await sleep(PROBE.pauseMs);
    while (!(await this.#hasLeader(address)));
  }

  /** The leader itself answers this route. A 4xx counts as an answer, since waiting would not change it. */
  async #hasLeader({ job: { region }, headers }: JobRequest): Promise<boolean> {
    if (this.isBackedUp) return false;
    const target = `/v1/status/leader${region && `?region=${encodeURIComponent(region)}`}`;
    const signal = AbortSignal.timeout(PROBE.timeoutMs);
    const reply = await this.#client.fetch({ method: 'GET', target, headers }, { signal }).catch(() => undefined);
    return reply !== undefined && (reply.status < 500 || reply.body.includes('No path to region'));
  }

  /** Logs what became of an overdue write, which its caller never learns. */
  async #logOverdue(job: JobRef, bytes: number, sending: Promise<Sent<HttpReply>>): Promise<void> {
    this.#log.warn(logFields(job), HELD);
    const sent = await this.#counted(bytes, sending).catch(() => undefined);
    const status = !sent || sent.lost ? 'unknown' : sent.status;
    this.#log.warn({ ...logFields(job), status }, 'an overdue write has ended');
  }

  #counted<Value>(bytes: number, wait: Promise<Value>): Promise<Value> {
    this.#overdue.writes++;
    this.#overdue.bytes += bytes;
    return wait.finally(() => {
      this.#overdue.writes--;
      this.#overdue.bytes -= bytes;
    });
  }
}

function logFields(job: JobRef): object {
  return { front: 'nomad', id: truncate(jobName(job)) };
}
