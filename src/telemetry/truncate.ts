// Text that a caller chose, made safe to keep while a span waits for a slow collector.

const MAX_LENGTH = 256;

/** Always a copy: V8 keeps the whole of a string alive for the sake of any slice, and a header may be a megabyte. */
export function truncate(text: string): string {
  return ` ${text.slice(0, MAX_LENGTH)}`.slice(1);
}
