// What a span may show of a request's line. A query never is: build arguments and exec commands travel in it.
import { parseTarget } from '../relay/http/target.ts';
import { clip } from './clip.ts';

const KNOWN_METHODS = new Set(['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE']);

export function shownMethod(method: string): string {
  return KNOWN_METHODS.has(method) ? method : '_OTHER';
}

export function spanName(method: string, template: string | undefined): string {
  const name = KNOWN_METHODS.has(method) ? method : 'HTTP';
  return template === undefined ? name : `${name} ${template}`;
}

/** A key in a store is its users' own text, and may be a secret. A route with `{key}` shows only its template. */
export function shownPath(target: string, template: string | undefined): string {
  return template?.includes('{key}') ? template : clip(parseTarget(target).rawPath);
}
