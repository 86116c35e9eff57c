// Node parses some messages that it then throws on when it is asked to send them. Go takes them all, so the relay
// makes the smallest change that lets Node send each one, and that keeps its meaning.
import { header, headerPairs, type RawHeaders, withoutHeaders } from './message.ts';

const TRAILER: ReadonlySet<string> = new Set(['trailer']);
const CONTENT_LENGTH: ReadonlySet<string> = new Set(['content-length']);

/** `chunked` says whether the body that follows these headers is sent in chunks. */
export function sendableHeaders(headers: string[], chunked: boolean): string[] {
  // Only a chunked body can have trailers. Go ignores their announcement on any other, and Node throws.
  const kept = !chunked && header(headers, 'trailer') !== undefined ? withoutHeaders(headers, TRAILER) : headers;
  // Once it has seen a Content-Length, Node decodes a Content-Disposition as UTF-8. That changes its bytes, or throws.
  const length = hasNonAsciiDisposition(kept) ? header(kept, 'content-length') : undefined;
  return length === undefined ? kept : [...withoutHeaders(kept, CONTENT_LENGTH), 'Content-Length', length];
}

/** The text after a status code, with a space for each control character. */
export function sendableReason(reason: string | undefined): string | undefined {
  return reason?.replace(/[^\t -~\x80-\xff]/g, ' ');
}

function hasNonAsciiDisposition(headers: RawHeaders): boolean {
  if (header(headers, 'content-disposition') === undefined) return false;
  return headerPairs(headers).some(
    ([name, value]) => name.toLowerCase() === 'content-disposition' && /[\x80-\xff]/.test(value),
  );
}
