// The variables that a deploy's command writes. Their items are secrets, so those stay in this process's memory.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { withTimeout } from '../../abort.ts';
import type { Outgoing, Sent } from '../../guard/contract.ts';
import { digits, pick } from '../../json/in-place.ts';
import { equal, field, isObject, type JsonObject, parseUnambiguous } from '../../json/value.ts';
import type { Limiter } from '../../limiter.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { type HttpReply, NoReply } from '../../relay/http/message.ts';
import {
  type Adapter,
  type Answer,
  type Tracker,
  type Undone,
  type UndoOptions,
  unrecoverable,
  type Watch,
} from '../../release/contract.ts';
import type { Action, Change, Intended } from '../../release/record.ts';
import { type ApiCall, askTwice, callerFor, type JobRequest, refusal, VARIABLE } from './api.ts';
import { READ_MS, readOrRefuse } from './job-reads.ts';
import { jobSubject } from './regions.ts';

export const VARIABLES = 'nomad-variables';
const READER_POLL_MS = 1_000;

type Items = JsonObject | undefined;

export interface VariableWrite {
  /** The id is the variable's path. */
  readonly address: JobRequest;
  readonly place: string;
  /** The place whose lock and record cover the write. It is another if the token may take no lock in the variable's. */
  readonly recordedIn: string;
  /** Absent if the variable is deleted. */
  readonly items: Items;
}

/** It is also its own effect: whether it was applied shows when the undo compares the items. */
interface Intent {
  readonly id: string;
  /** Absent if the token may not read the variable. */
  readonly existed?: boolean;
  readonly removes: boolean;
  readonly isSame: boolean;
}

export interface VariableDeps {
  readonly client: HttpClient;
  /** Takes a write through the guard. */
  readonly admitUndo: (send: () => Promise<HttpReply>) => Promise<HttpReply>;
  /** Shared with the undos of jobs. */
  readonly undos: Limiter;
  /** Names a one-shot of the release that is running, and that a change of this variable would restart. */
  readonly runningReader: (path: string, signal: AbortSignal) => Promise<string | undefined>;
}

export class VariableAdapter implements Adapter<VariableWrite, Intent, Intent> {
  readonly name = VARIABLES;
  readonly #memory = new Map<string, VariableWrite & { readonly before: Items }>();

  constructor(private readonly deps: VariableDeps) {}

  async intend(write: VariableWrite, _earlier: unknown, { signal }: Outgoing): Promise<Intended<Intent>> {
    const { address, place, recordedIn, items } = write;
    const found = await readOrRefuse(signal, () => this.#read(address, signal));
    const [id, removes] = [randomUUID(), items === undefined];
    this.#memory.set(id, { ...write, before: found?.items });
    const intent = {
      id,
      existed: found && found.items !== undefined,
      removes,
      isSame: found !== undefined && equal(found.items, items),
    };
    const key = `${place}/variable/${address.job.id}`;
    return {
      ...jobSubject(address.job),
      kind: 'variable',
      key,
      place: recordedIn,
      exists: intent.existed !== false,
      removes,
      intent,
    };
  }

  answerIn(outcome: Sent<HttpReply> | Error): Answer | undefined {
    const mayBeApplied =
      outcome instanceof Error ? outcome instanceof NoReply : outcome.reply.status < 300 || outcome.reply.status >= 500;
    return mayBeApplied ? { is: 'applied' } : undefined;
  }

  async settle(intent: Intent): Promise<Intent> {
    return intent;
  }

  actionOf(effects: readonly Intent[]): Action | undefined {
    const isNew = effects[0]?.existed === false;
    if (effects.at(-1)?.removes) return isNew ? undefined : 'removed';
    return isNew ? 'created' : effects.every(({ isSame }) => isSame) ? 'unchanged' : 'changed';
  }

  track({ action, effects }: Change<Intent, Intent>): Tracker {
    const writes = effects.map(({ id }) => this.#memory.get(id));
    const [first, last] = [writes[0], writes.at(-1)];
    const write = async (signal: AbortSignal): Promise<Undone> => {
      if (!first || !last)
        return {
          outcome: 'left',
          reason: 'its items are secret, so they were kept only by the run that was interrupted; set it by hand',
        };
      const now = effects[0]?.existed === undefined ? undefined : await this.#read(last.address, signal);
      if (!now) return { outcome: 'left', reason: 'the token may not read it, so its earlier items are not known' };
      const undone = { outcome: first.before ? 'restored' : 'removed' } as const;
      if (equal(now.items, first.before)) return undone;
      if (!writes.some((each) => equal(each?.items, now.items)))
        return { outcome: 'left', reason: 'another has changed it since' };
      const call = {
        method: first.before ? 'PUT' : 'DELETE',
        query: { cas: now.index },
        body: first.before && { Items: first.before },
      };
      const reply = await this.deps.admitUndo(() => this.#ask(last.address, call, signal));
      if (reply.status === 409) throw new Error('the variable changed while it was put back');
      if (reply.status >= 300) throw refusal(reply, `the right to ${first.before ? 'write' : 'destroy'} this variable`);
      return undone;
    };
    const putBack = (signal: AbortSignal): Promise<Undone> => this.deps.undos.run(() => write(signal), signal);
    const reader = async (signal: AbortSignal): Promise<string | undefined> =>
      first?.before && this.deps.runningReader(first.address.job.id, signal);
    // The wait for the undo makes this write, so that the jobs go back meanwhile.
    const afterReader: Watch = {
      async look(_excused, signal) {
        const name = await reader(signal);
        if (name)
          return { state: 'running', detail: `it goes back once job ${name} has ended, which it would restart` };
        const undone = await putBack(signal);
        if (undone.outcome === 'left') return { state: 'failed', detail: `it was left as it is: ${undone.reason}` };
        return { state: 'healthy', detail: 'put back', isFinal: true };
      },
      pause: (hurry) => sleep(READER_POLL_MS, undefined, { signal: hurry }),
    };
    const undo = async ({ signal }: UndoOptions): Promise<Undone> => {
      if (action === 'unchanged') return { outcome: 'unchanged' };
      return (await reader(signal)) ? { outcome: 'restored', watch: afterReader } : putBack(signal);
    };
    return { ...unrecoverable(''), isSetting: true, undo };
  }

  /** Undefined if the token may not read it. */
  async #read(
    address: JobRequest,
    signal: AbortSignal | undefined,
  ): Promise<{ items: Items; index: string } | undefined> {
    const reply = await this.#ask(address, {}, signal);
    if (reply.status === 404) return { items: undefined, index: '0' };
    if (reply.status === 403) return undefined;
    if (reply.status !== 200) throw new Error(refusal(reply, '').message);
    const items = field(parseUnambiguous(reply.body), 'Items');
    return { items: isObject(items) ? items : {}, index: digits(pick(reply.body, 'modifyindex').modifyindex) ?? '0' };
  }

  #ask(address: JobRequest, call: Partial<ApiCall>, stop: AbortSignal | undefined): Promise<HttpReply> {
    return withTimeout(READ_MS, [stop], (signal) =>
      askTwice(this.deps.client, callerFor(address), { ...call, template: VARIABLE, id: address.job.id }, { signal }),
    );
  }
}
