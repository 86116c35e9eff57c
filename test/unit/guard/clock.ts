// A clock that moves only when a test says so.
export function manualClock() {
  const pending = new Set<{ at: number; callback: () => void }>();
  let now = 0;
  return {
    pending,
    timer: (delayMs, callback) => {
      const entry = { at: now + delayMs, callback };
      pending.add(entry);
      return () => void pending.delete(entry);
    },
    advance(ms) {
      now += ms;
      for (const entry of pending) if (entry.at <= now && pending.delete(entry)) entry.callback();
    },
  };
}

export const settled = () => new Promise((resolve) => setImmediate(resolve));
