// Wakes the watch of a job when Nomad's event stream mentions it. One stream serves all the jobs of a namespace, where
// blocking queries would take four of Nomad's hundred connections for each job.
import { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpClient } from '../../relay/http/client.ts';
import { callerFor, callerKey, type JobRequest, requestFor } from './api.ts';

const TOPICS = ['Job', 'Evaluation', 'Deployment', 'Allocation'];
/** Past this length a gateway might refuse the URL, so the stream is of the whole namespace. */
const MAX_FILTER_LENGTH = 4_000;
const RECONNECT_MS = 2_000;
/** Nomad sends an empty line at least every 30 s. */
const SILENCE_MS = 40_000;

interface Batch {
  readonly Events?: readonly { readonly Key: string; readonly FilterKeys: readonly string[] | null }[];
}

interface Stream {
  /** Emits `job ID`. */
  readonly mentions: EventEmitter;
  /** The jobs that it was opened for. */
  ids: readonly string[];
  close: AbortController;
  /** The reply that has been seen to deliver. */
  live?: IncomingMessage;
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
    const key = callerKey(address);
    const stream: Stream = this.#streams.get(key) ?? {
      mentions: new EventEmitter(),
      ids: [],
      close: new AbortController(),
    };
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

  /** How many watches the stream of this job is waking now. None if it has not been seen to work. */
  audienceOf(address: JobRequest): number {
    const stream = this.#streams.get(callerKey(address));
    return stream?.live ? stream.mentions.eventNames().length : 0;
  }

  #open(address: JobRequest, stream: Stream): void {
    const alike = this.#jobs().filter((other) => callerKey(other) === callerKey(address));
    stream.close.abort();
    stream.close = new AbortController();
    stream.ids = [...new Set([...stream.ids, address.job.id, ...alike.map(({ job }) => job.id)])];
    void this.#follow(address, stream);
  }

  async #follow(address: JobRequest, stream: Stream): Promise<void> {
    const { signal } = stream.close;
    // From index 1 Nomad first replays its recent events, which covers those since the watch's first read.
    const request = requestFor(callerFor(address), { template: '/v1/event/stream', query: { index: '1' } });
    const target = `${request.target}&${topicsFor(stream.ids)}`;
    while (!signal.aborted) {
      await this.#read(target, address, stream, signal).catch(() => undefined);
      await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined);
    }
  }

  async #read(target: string, { headers }: JobRequest, stream: Stream, signal: AbortSignal): Promise<void> {
    const { mentions } = stream;
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      this.#client
        .open({ method: 'GET', target, headers }, { signal })
        .on('response', resolve)
        .on('error', reject)
        .end();
    });
    const lines = createInterface({ input: reply.on('error', () => undefined) });
    const silence = setTimeout(() => lines.close(), SILENCE_MS).unref();
    reply.on('close', () => lines.close());
    try {
      for await (const line of lines) {
        if (reply.statusCode !== 200) return;
        silence.refresh();
        stream.live = reply;
        for (const { Key, FilterKeys } of (JSON.parse(line) as Batch).Events ?? []) {
          for (const id of [Key, ...(FilterKeys ?? [])]) mentions.emit(`job ${id}`);
        }
      }
    } finally {
      clearTimeout(silence);
      reply.destroy();
      if (stream.live === reply) {
        stream.live = undefined;
        // The watches had counted on it, and must now read by themselves.
        for (const name of mentions.eventNames()) mentions.emit(name);
      }
    }
  }
}

function topicsFor(ids: readonly string[]): string {
  const query = (keys: readonly string[]): string =>
    keys.flatMap((key) => TOPICS.map((topic) => `topic=${topic}:${encodeURIComponent(key)}`)).join('&');
  // Nomad splits a topic at every colon.
  return ids.some((id) => id.includes(':')) || query(ids).length > MAX_FILTER_LENGTH ? query(['*']) : query(ids);
}
