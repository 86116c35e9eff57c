// Whatever the lab starts registers its own end here. Things end in reverse order.
const pending: (() => unknown)[] = [];

export function defer(end: () => unknown) {
  pending.push(end);
}

export function mark() {
  return pending.length;
}

/** Ends everything started since a mark(). One failure does not stop the rest. */
export async function cleanUp(since = 0) {
  const errors = [];
  while (pending.length > since) {
    try {
      await pending.pop()();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors.length === 1 ? errors[0] : new AggregateError(errors, errors.join('\n'));
}
