// The names of callers' ACL tokens. Each is looked up with the token itself, which needs no right for that.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { pick, text } from '../../../json/in-place.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { header, type RawHeaders } from '../../../relay/http/message.ts';
import { shown } from '../../../telemetry/truncate.ts';

const MAX_TOKENS = 1024;
/** A token can be renamed. */
const TTL_MS = 10 * 60_000;
const SELF = '/v1/acl/token/self';

/** A digest that stands for the token in these headers, so that no token is kept. Undefined if there is none. */
export function tokenKey(headers: RawHeaders): string | undefined {
  const token = header(headers, 'x-nomad-token') || /^bearer +(.+)/i.exec(header(headers, 'authorization') ?? '')?.[1];
  return token ? createHash('sha256').update(token).digest('base64') : undefined;
}

export class TokenNames {
  /** The name is empty for a token that Nomad does not know. */
  readonly #names: LRUCache<string, string, RawHeaders>;

  constructor(client: HttpClient) {
    this.#names = new LRUCache({
      max: MAX_TOKENS,
      ttl: TTL_MS,
      async fetchMethod(_key, _stale, { context: headers, signal }) {
        const { status, body } = await client.fetch(
          { method: 'GET', target: SELF, headers },
          { template: SELF, signal },
        );
        if (status >= 500) return undefined;
        const { name, accessorid } = status === 200 ? pick(body, 'name', 'accessorid') : {};
        // `nomad acl token list` shows an accessor id, which is no secret.
        return shown(text(name) || text(accessorid)) ?? '';
      },
    });
  }

  cached(key: string): string | undefined {
    return this.#names.get(key);
  }

  /** Never rejects. Writes that come together share one request. */
  lookUp(key: string, headers: RawHeaders, signal: AbortSignal): Promise<string | undefined> {
    return this.#names.fetch(key, { context: headers, signal }).catch(() => undefined);
  }
}
