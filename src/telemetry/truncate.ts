// Text that a caller chose, made safe to keep while a span waits for a slow collector.

const MAX_LENGTH = 256;

/** Always a copy: V8 keeps the whole of a string alive for the sake of any slice, and a header may be a megabyte. */
export function truncate(text: string): string {
  return ` ${text.slice(0, MAX_LENGTH)}`.slice(1);
}

/** The same for a record, which may reach a terminal: whatever could steer one becomes a space. Undefined if empty. */
export function shown(text: string | undefined, maxLength = MAX_LENGTH): string | undefined {
  const plain = text?.slice(0, maxLength).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ');
  return (plain && truncate(plain.trim())) || undefined;
}
