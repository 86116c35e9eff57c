// Charges a call's side reads to the budget. The reservation travels in the call's context, which every side read has.
import { type Context, createContextKey } from '@opentelemetry/api';
import type { Reservation } from '../buffer-budget.ts';

const KEY = createContextKey('specgate side reads');

export function chargingSideReads(context: Context, reservation: Reservation): Context {
  return context.setValue(KEY, reservation);
}

/** A write holds two readings at a time, its base and the current one, however many attempts it makes. */
export function hasRoomFor(message: Buffer, context: Context | undefined): boolean {
  return (context?.getValue(KEY) as Reservation | undefined)?.growTo(2 * message.length) ?? true;
}
