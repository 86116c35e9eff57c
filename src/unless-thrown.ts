// For input that may be missing or malformed, where the cause is of no use to the caller.

/** What `read` returns, or undefined if it throws. */
export function unlessThrown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
