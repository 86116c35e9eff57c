// Stands in for node:timers/promises.
import { running } from './platform.ts';

export const setTimeout = (delayMs: number) => new Promise<void>((resolve) => running.process.timer(delayMs, resolve));
export const setImmediate = () => setTimeout(0);
