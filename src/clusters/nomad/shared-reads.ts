// The reads of all the jobs that a deploy watches. Many jobs that ask at the same time share one list of their namespace.
import { unlessAborted, withTimeout } from '../../abort.ts';
import { groupBy } from '../../group-by.ts';
import { Limiter } from '../../limiter.ts';
import { Batcher } from '../batcher.ts';
import { callerKey } from './api.ts';
import type { JobList, JobReads } from './job-reads.ts';
import type { Job } from './job.ts';

/** Fewer than the deploy has room for, so that calls which hang on a node cannot hold back an undo. */
const CALLS_AT_ONCE = 3;
/** Nomad goes through the whole namespace for a list, so fewer jobs than this are read one by one. */
const MIN_SHARERS = 8;
/** Such an id needs no escape in a filter, and so many of them keep its URL under 8 KiB. */
const PLAIN_ID = /^[\w.-]{1,100}$/;
const MAX_SHARERS = 70;
/** A call that hangs holds back the other jobs no longer than this. */
const STRAGGLER_MS = 1_000;

interface Item {
  readonly ID: string;
  readonly JobID?: string;
  readonly CreateIndex: number;
  readonly JobModifyIndex?: number;
}

interface Question {
  readonly reads: JobReads;
  /** Gets the job's part of a shared list, or nothing if the job must be read by itself. */
  answer(listed: Item[] | undefined): Promise<unknown>;
}

export class SharedReads {
  readonly #calls: Pick<Limiter, 'run'>;
  readonly #batchers = new Map<string, Batcher<never, Question>>();

  /** `room` is shared with the undo. */
  constructor(room = new Limiter(CALLS_AT_ONCE)) {
    const own = new Limiter(CALLS_AT_ONCE);
    this.#calls = { run: (work) => own.run(() => room.run(work)) };
  }

  /** Each answer comes from a request that begins after the call. */
  of(reads: JobReads): Pick<JobReads, 'job' | 'list' | 'checks' | 'allocatedJob'> {
    const calls = this.#calls;
    let job: Job | undefined;
    const isSame = ({ JobModifyIndex }: Item): boolean => String(JobModifyIndex) === job?.index;
    return {
      job: () =>
        this.#ask('jobs', reads, async (listed) =>
          listed?.some(isSame) ? job : (job = await calls.run(() => reads.job())),
        ),
      list: <Wanted>(what: JobList) =>
        this.#ask(what, reads, async (listed) => {
          // The namespace also has what is left of a purged job of the same id.
          const own = job && listed?.filter(({ CreateIndex }) => CreateIndex >= Number(job?.createIndex));
          return (own as Wanted[] | undefined) ?? calls.run(() => reads.list<Wanted>(what));
        }),
      checks: (allocation) => calls.run(() => reads.checks(allocation)),
      allocatedJob: (allocation) => calls.run(() => reads.allocatedJob(allocation)),
    };
  }

  #ask<T>(what: JobList | 'jobs', reads: JobReads, answer: (listed: Item[] | undefined) => Promise<T>): Promise<T> {
    if (!PLAIN_ID.test(reads.address.job.id)) return answer(undefined);
    const key = `${what} ${callerKey(reads.address)}`;
    const batcher = this.#batchers.get(key) ?? new Batcher(MAX_SHARERS, (all: Question[]) => this.#answer(what, all));
    this.#batchers.set(key, batcher);
    return new Promise((resolve, reject) => {
      batcher.get({ reads, answer: (listed) => answer(listed).then(resolve, reject) }).catch(reject);
    });
  }

  async #answer(what: JobList | 'jobs', questions: readonly Question[]): Promise<Map<Question, never>> {
    const idOf = ({ reads }: Question): string => reads.address.job.id;
    const { reads } = questions[0] as Question;
    const filter = `${what === 'jobs' ? 'ID' : 'JobID'} matches "^(${questions.map(idOf).join('|')})$"`;
    // A token or a gateway may refuse the list, and still allow each job's own routes.
    const listed =
      questions.length < MIN_SHARERS
        ? undefined
        : await this.#calls.run(() => reads.listAll<Item>(what, filter)).catch(() => undefined);
    const byJob = listed && groupBy(listed, ({ ID, JobID = ID }) => JobID);
    const answers = questions.map((question) => question.answer(byJob && (byJob.get(idOf(question)) ?? [])));
    // Meanwhile the next questions gather, so the slower Nomad is, the more of them share a list.
    await withTimeout(STRAGGLER_MS, [], (signal) => unlessAborted(Promise.all(answers), signal));
    return new Map<Question, never>();
  }
}
