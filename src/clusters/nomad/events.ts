// Wakes the watch of a job when Nomad's event stream mentions it. One stream serves all the jobs of a namespace, where
// blocking queries would take four of Nomad's hundred connections for each job.
import { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpClient } from '../../relay/http/client.ts';
import { header } from '../../relay/http/message.ts';
import { callerFor, type JobRequest, requestFor } from './api.ts';

const TOPICS = ['Job', 'Evaluation', 'Deployment', 'Allocation'];
/** Past this length a gateway might refuse the URL, so the stream is of the whole namespace. */
const MAX_FILTER_LENGTH = 4_000;
const RECONNECT_MS = 2_000;

interface Batch {
  readonly Events?: readonly { readonly Key: string; readonly FilterKeys: readonly string[] | null }[];
}

interface Stream {
  /** Emits `job ID`. */
  readonly mentions: EventEmitter;
  /** The jobs that it was opened for. */
  ids: readonly string[];
  close: AbortController;
}

/** An event only says when to read. A watch also reads now and then without one, so a stream that fails is no error. */
export class JobEvents {
  readonly #client: HttpClient;
  readonly #jobs: () => readonly JobRequest[];
  readonly #streams = new Map<string, Stream>();

  /** `jobs` gives those that are likely to be watched, so that a stream need not be opened anew for each. */
  constructor(client: HttpClient, jobs: () => readonly JobRequest[]) {
    this.#client = client;
    this.#jobs = jobs;
  }

  /** Returns the function that unsubscribes. */
  subscribe(address: JobRequest, wake: () => void): () => void {
    const key = streamKey(address);
    const stream = this.#streams.get(key) ?? { mentions: new EventEmitter(), ids: [], close: new AbortController() };
    this.#streams.set(key, stream);
    if (!stream.ids.includes(address.job.id)) this.#open(address, stream);
    const name = `job ${address.job.id}`;
    stream.mentions.on(name, wake);
    return () => {
      if (stream.mentions.off(name, wake).eventNames().length > 0) return;
      stream.close.abort();
      this.#streams.delete(key);
    };
  }

  #open(address: JobRequest, stream: Stream): void {
    const alike = this.#jobs().filter((other) => streamKey(other) === streamKey(address));
    stream.close.abort();
    stream.close = new AbortController();
    stream.ids = [...new Set([...stream.ids, address.job.id, ...alike.map(({ job }) => job.id)])];
    void this.#follow(address, stream);
  }

  async #follow(address: JobRequest, { mentions, ids, close: { signal } }: Stream): Promise<void> {
    // From index 1 Nomad first replays its recent events, which covers those since the watch's first read.
    const stream = requestFor(callerFor(address), { template: '/v1/event/stream', query: { index: '1' } });
    const target = `${stream.target}&${topicsFor(ids)}`;
    while (!signal.aborted) {
      await this.#read(target, address, mentions, signal).catch(() => undefined);
      await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined);
    }
  }

  async #read(target: string, { headers }: JobRequest, mentions: EventEmitter, signal: AbortSignal): Promise<void> {
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      this.#client
        .open({ method: 'GET', target, headers }, { signal })
        .on('response', resolve)
        .on('error', reject)
        .end();
    });
    try {
      for await (const line of createInterface({ input: reply.on('error', () => undefined) })) {
        for (const { Key, FilterKeys } of (JSON.parse(line) as Batch).Events ?? []) {
          for (const id of [Key, ...(FilterKeys ?? [])]) mentions.emit(`job ${id}`);
        }
      }
    } finally {
      reply.destroy();
    }
  }
}

function streamKey({ job, headers }: JobRequest): string {
  return JSON.stringify([
    job.region,
    job.namespace,
    header(headers, 'x-nomad-token'),
    header(headers, 'authorization'),
  ]);
}

function topicsFor(ids: readonly string[]): string {
  const query = (keys: readonly string[]): string =>
    keys.flatMap((key) => TOPICS.map((topic) => `topic=${topic}:${encodeURIComponent(key)}`)).join('&');
  // Nomad splits a topic at every colon.
  return ids.some((id) => id.includes(':')) || query(ids).length > MAX_FILTER_LENGTH ? query(['*']) : query(ids);
}
