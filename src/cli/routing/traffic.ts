// What a whole deploy knows of its command's traffic: whether any reached the sidecar, and what went round it.
import { subscribe } from 'node:diagnostics_channel';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { FrontDefinition } from '../../fronts/definition.ts';
import { NOT_RELAYED_HEADER } from '../../relay/upstream.ts';
import { ExpectedWrites } from './expected-writes.ts';

export class Traffic {
  readonly expectedWrites = new ExpectedWrites();
  readonly #frontOf = new WeakMap<Socket, FrontDefinition>();
  readonly #reached = new Set<string>();
  readonly #deployed = new Set<string>();
  readonly #refused = new Set<string>();
  /** Each by its sentence, with its front. */
  readonly #elsewhere = new Map<string, string>();
  readonly #unproven = new Set<string>();
  /** By front, the sentence that its next request would disprove. */
  readonly #awaited = new Map<string, string>();

  constructor() {
    subscribe('http.server.request.start', (message) => this.#count((message as { request: IncomingMessage }).request));
  }

  /** Counts the requests on this connection. The sidecar's own calls go straight to the upstream, and are on none. */
  watch(front: FrontDefinition, socket: Socket): void {
    this.#frontOf.set(socket, front);
  }

  hasReached(front?: string): boolean {
    return front === undefined ? this.#reached.size > 0 : this.#reached.has(front);
  }

  /** A part of the deploy was not let through, since it could not be guarded. */
  refused(sentence: string): void {
    this.#refused.add(sentence);
  }

  /** A call deployed to another cluster. That is the script's own affair, unless it deployed nothing to the guarded one. */
  wentElsewhere(front: string, sentence: string): void {
    this.#elsewhere.set(sentence, front);
  }

  /** A client starts whose address is not known. It is guarded if the front gets a request before another one starts. */
  expect(front: string, sentence: string): void {
    this.clientStarts(front);
    this.#awaited.set(front, sentence);
  }

  clientStarts(front: string): void {
    const sentence = this.#awaited.get(front);
    if (sentence) this.#unproven.add(sentence);
    this.#awaited.delete(front);
  }

  /** A sentence for each way in which the deploy was not guarded. */
  unguarded(allowsEmpty: boolean): string[] {
    const elsewhere = [...this.#elsewhere].filter(([, front]) => !this.#deployed.has(front)).map(([text]) => text);
    const unseen = allowsEmpty ? [] : [...elsewhere, ...this.#unproven, ...this.#awaited.values()];
    return [...this.#refused, ...unseen.map((sentence) => `${sentence}; if that is meant, add --allow-empty`)];
  }

  #count({ socket, method, url = '', headers }: IncomingMessage): void {
    const front = this.#frontOf.get(socket);
    if (!front || headers[NOT_RELAYED_HEADER]) return;
    this.#reached.add(front.name);
    this.expectedWrites.requested(front, `${method} ${url}`);
    this.#awaited.delete(front.name);
    if (method !== 'GET' && front.clients.deployTargets?.test(url)) this.#deployed.add(front.name);
  }
}
