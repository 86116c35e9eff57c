// One bucket as the lock rules see it. Swift's S3 API passes its own headers, such as X-Newest, on to the store.
import { type HttpReply, header } from '../../relay/http/message.ts';
import { LOCK_RANGE, type ObjectStore, type StoreCall } from '../shared/state-lock/store.ts';
import { OBJECT_TEMPLATE, objectPath } from './routes.ts';
import type { Session } from './session.ts';

export const NEWEST = ['X-Newest', 'true'] as const;
/** Each acquisition leaves a few, and the next one deletes any that are left. */
const MAX_OLD_VERSIONS = 20;

export class Bucket implements ObjectStore {
  readonly #session: Session;
  readonly #name: string;
  #isVersioned = false;

  constructor(session: Session, name: string) {
    this.#session = session;
    this.#name = name;
  }

  read(key: string, call: StoreCall): Promise<HttpReply> {
    const request = { method: 'GET', target: objectPath(this.#name, key), headers: [...NEWEST, 'Range', LOCK_RANGE] };
    return this.#session.sideCall(request, { ...call, template: OBJECT_TEMPLATE });
  }

  stat(key: string, call: StoreCall): Promise<HttpReply> {
    return this.#session.sideHead(objectPath(this.#name, key), NEWEST, { ...call, template: OBJECT_TEMPLATE });
  }

  async put(key: string, body: Buffer, expiresInSeconds: number, call: StoreCall): Promise<HttpReply> {
    const headers = ['X-Delete-After', String(expiresInSeconds)];
    const request = { method: 'PUT', target: objectPath(this.#name, key), headers, body };
    const reply = await this.#session.sideCall(request, { ...call, template: OBJECT_TEMPLATE });
    this.#isVersioned = header(reply.headers, 'x-amz-version-id') !== undefined;
    return reply;
  }

  /** This covers S3's versioning. The S3 API does not show the archive of a container with X-Versions-Location. */
  async deleteOldVersions(key: string, call: StoreCall): Promise<void> {
    if (!this.#isVersioned) return;
    const query = `versions&max-keys=${MAX_OLD_VERSIONS}&prefix=${encodeURIComponent(key)}`;
    const list = { method: 'GET', target: `${objectPath(this.#name, '')}?${query}`, headers: [] };
    const { body } = await this.#session.sideCall(list, { ...call, template: '/{bucket}' });
    // A longer key may share the prefix. Its version IDs name nothing under this key, so deleting them does nothing.
    for (const [, id] of body.toString().matchAll(/<VersionId>([\d.]+)<\/VersionId><IsLatest>false</g)) {
      const request = { method: 'DELETE', target: `${objectPath(this.#name, key)}?versionId=${id}`, headers: [] };
      await this.#session.sideCall(request, { ...call, template: OBJECT_TEMPLATE });
    }
  }
}
