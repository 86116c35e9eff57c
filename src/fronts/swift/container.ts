// One container over Swift's native API, with the credentials of one caller.
import type { HttpClient } from '../../relay/http/client.ts';
import { type HttpReply, header, headerPairs, type RawHeaders } from '../../relay/http/message.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import { LOCK_RANGE, type ObjectStore, type StoreCall, succeeded } from '../shared/state-lock/store.ts';

export const OBJECT_TEMPLATE = '/v1/{account}/{container}/{object}';
export const CONTAINER_TEMPLATE = '/v1/{account}/{container}';
/** These describe the caller's own object or request, and would change the meaning of a side request. */
const OBJECT_HEADER = /^(accept|content-.*|etag|if-.*|range|x-(copy|delete|object|symlink)-.*|x-newest|x-timestamp)$/i;
const NEWEST = ['X-Newest', 'true'];
/** A race leaves a few. Any beyond this go at the next release, or when they expire. */
const MAX_OLD_VERSIONS = 20;

interface Listed {
  readonly name: string;
  readonly version_id?: string;
  readonly is_latest?: boolean;
}

export class Container implements ObjectStore {
  readonly #client: HttpClient;
  readonly #account: string;
  readonly #path: string;
  readonly #credentials: RawHeaders;

  /** `account` is the storage URL's path. It and `name` are decoded. */
  constructor(client: HttpClient, account: string, name: string, callersHeaders: RawHeaders) {
    this.#client = client;
    this.#account = encodePath(account);
    this.#path = `${this.#account}/${encodePath(name)}`;
    this.#credentials = headerPairs(sideReadHeaders(callersHeaders))
      .filter(([headerName]) => !OBJECT_HEADER.test(headerName))
      .flat();
  }

  read(name: string, call: StoreCall): Promise<HttpReply> {
    return this.#fetch('GET', this.#objectPath(name), call, [...NEWEST, 'Range', LOCK_RANGE]);
  }

  stat(name: string, call: StoreCall): Promise<HttpReply> {
    return this.#fetch('HEAD', this.#objectPath(name), call, NEWEST);
  }

  put(name: string, body: Buffer, expiresInSeconds: number, call: StoreCall): Promise<HttpReply> {
    const headers = ['Content-Type', 'application/json', 'X-Delete-After', String(expiresInSeconds)];
    return this.#fetch('PUT', this.#objectPath(name), call, headers, body);
  }

  async deleteOldVersions(name: string, call: StoreCall): Promise<void> {
    const targets = await this.#oldVersions(name, call);
    await Promise.all(targets.map((target) => this.#fetch('DELETE', target, call)));
  }

  /** Swift has two kinds of versioning: an archive container, and versions that the container itself lists. */
  async #oldVersions(name: string, call: StoreCall): Promise<string[]> {
    const { headers } = await this.#fetch('HEAD', this.#path, { ...call, template: CONTAINER_TEMPLATE });
    const archive = header(headers, 'x-versions-location') ?? header(headers, 'x-history-location');
    if (archive) {
      const archivePath = `${this.#account}/${archive}`;
      const prefix = `${Buffer.byteLength(name).toString(16).padStart(3, '0')}${name}/`;
      const copies = await this.#list(`${archivePath}?`, prefix, call);
      return copies.map((copy) => `${archivePath}/${encodePath(copy.name)}`);
    }
    if (header(headers, 'x-versions-enabled')?.toLowerCase() !== 'true') return [];
    const versions = await this.#list(`${this.#path}?versions&`, name, call);
    return versions
      .filter((version) => version.name === name && version.is_latest === false && version.version_id)
      .map((version) => `${this.#objectPath(name)}?version-id=${encodeURIComponent(version.version_id ?? '')}`);
  }

  async #list(targetStart: string, prefix: string, call: StoreCall): Promise<Listed[]> {
    const target = `${targetStart}format=json&limit=${MAX_OLD_VERSIONS}&prefix=${encodeURIComponent(prefix)}`;
    const reply = await this.#fetch('GET', target, { ...call, template: CONTAINER_TEMPLATE });
    const listed = succeeded(reply) && reply.body.length > 0 ? (JSON.parse(reply.body.toString()) as Listed[]) : [];
    // What is listed here gets deleted, so the server's own filter is not relied on.
    return listed.filter(({ name }) => name.startsWith(prefix));
  }

  #objectPath(name: string): string {
    return `${this.#path}/${encodePath(name)}`;
  }

  #fetch(
    method: string,
    target: string,
    call: StoreCall & { readonly template?: string },
    headers: RawHeaders = [],
    body?: Buffer,
  ): Promise<HttpReply> {
    const request = { method, target, headers: [...this.#credentials, ...headers], body };
    return this.#client.fetch(request, { template: OBJECT_TEMPLATE, ...call });
  }
}

function encodePath(path: string): string {
  return path.split('/').map(encodeURIComponent).join('/');
}
