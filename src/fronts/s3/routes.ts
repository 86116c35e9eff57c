// Which bucket and key a request names, read as Swift reads them, and what the request means to a state lock.
import { type HttpRequest, header } from '../../relay/http/message.ts';
import { parseTarget } from '../../relay/http/target.ts';
import { MAX_LOCK_BYTES } from '../shared/state-lock/store.ts';
import { declaredLength } from './payload.ts';
import { canonicalPath } from './signature.ts';

export const LOCK_SUFFIX = '.tflock';
export const OBJECT_TEMPLATE = '/{bucket}/{key}';
/** With one of these, a request is about a part, a version or a property of an object, and not about its content. */
const SUBRESOURCES = [
  'acl',
  'attributes',
  'legal-hold',
  'partNumber',
  'retention',
  'tagging',
  'uploadId',
  'uploads',
  'versionId',
];

export interface S3Call {
  /** An `object-write` replaces an object, which is a state if its caller has taken the lock beside it. */
  readonly role: 'plain' | 'object-read' | 'object-write' | 'lock-read' | 'lock-write' | 'lock-delete';
  readonly template: string;
  /** Both are decoded, and empty where the request names none. */
  readonly bucket: string;
  readonly key: string;
  /** With the bucket in the path, which every Swift understands, and with the caller's query. */
  readonly target: string;
}

/** `domains` are the names before which a Host header may hold a bucket. */
export function recognise(request: HttpRequest, domains: readonly string[]): S3Call {
  const { rawPath, rawQuery } = parseTarget(request.target);
  const path = canonicalPath(bucketInHost(request, domains) + rawPath);
  const [, bucket = '', key = ''] = /^\/([^/]*)\/?(.*)$/s.exec(parseTarget(path).path) ?? [];
  const target = rawQuery === '' ? path : `${path}?${rawQuery}`;
  if (key === '') return { role: 'plain', template: bucket === '' ? '/' : '/{bucket}', bucket, key, target };
  return { role: roleOf(request, key, new URLSearchParams(rawQuery)), template: OBJECT_TEMPLATE, bucket, key, target };
}

export function objectPath(bucket: string, key: string): string {
  return canonicalPath(encodeURIComponent(`/${bucket}/${key}`));
}

function bucketInHost({ headers }: HttpRequest, domains: readonly string[]): string {
  const host = (header(headers, 'host') ?? '').toLowerCase().replace(/\.?(:\d+)?$/, '');
  const domain = domains.includes(host) ? undefined : domains.find((name) => host.endsWith(`.${name}`));
  return domain === undefined ? '' : `/${host.slice(0, -domain.length - 1)}`;
}

function roleOf({ method, headers }: HttpRequest, key: string, query: URLSearchParams): S3Call['role'] {
  // The parts of an upload change nothing until this request puts them together.
  if (method === 'POST' && query.has('uploadId')) return 'object-write';
  if (SUBRESOURCES.some((name) => query.has(name))) return 'plain';
  const isLock = key.endsWith(LOCK_SUFFIX);
  switch (method) {
    case 'GET':
      return isLock ? 'lock-read' : 'object-read';
    case 'HEAD':
      return 'object-read';
    case 'PUT':
      return isLock && (declaredLength(headers) ?? 0) <= MAX_LOCK_BYTES ? 'lock-write' : 'object-write';
    case 'DELETE':
      return isLock ? 'lock-delete' : 'plain';
    default:
      return 'plain';
  }
}
