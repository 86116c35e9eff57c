// How full the sidecar's bounded stores are. They are read when metrics are collected, so a request pays nothing.
import type { Meter } from '@opentelemetry/api';
import type { Guard } from '../guard/guard.ts';
import type { Ledger } from '../guard/ledger.ts';
import type { BufferBudget } from '../relay/buffer-budget.ts';
import { droppedLogLines } from './log.ts';

export function observeStores(meter: Meter, guard: Guard, ledger: Ledger, budget: BufferBudget): void {
  const gauge = (name: string, unit: string, description: string, read: () => number): void =>
    meter.createObservableGauge(name, { unit, description }).addCallback((result) => result.observe(read()));
  gauge('specgate.queue.depth', '', 'Writes waiting for a turn, less those that hold one', () => guard.queueDepth);
  gauge('specgate.ledger.entries', '', 'Specs in the ledger', () => ledger.entries);
  gauge('specgate.ledger.bytes', 'By', 'Memory that the ledger holds, up to --ledger-size', () => ledger.bytes);
  gauge('specgate.buffered.bytes', 'By', 'Bytes that count towards --max-buffered', () => budget.heldBytes);
  meter
    .createObservableCounter('specgate.ledger.misses', { description: 'Side reads that found no base for a write' })
    .addCallback((result) => result.observe(ledger.misses));
  meter
    .createObservableCounter('specgate.log.dropped', { description: 'Log lines dropped because stderr took no more' })
    .addCallback((result) => result.observe(droppedLogLines()));
}
