// Turns the end of a command or of a release into the end of this process.
import { constants } from 'node:os';
import { type Span, SpanStatusCode } from '@opentelemetry/api';
import type { Exit } from '../release/report.ts';
import { flushStderr } from './stderr.ts';

export async function exitAs(exit: Exit): Promise<number> {
  // A shell stops its script at Ctrl-C only if the command really died of the signal, so `run` dies of it too.
  if (exit === 'SIGINT' || exit === 'SIGTERM' || exit === 'SIGHUP') {
    await flushStderr();
    process.removeAllListeners(exit);
    process.kill(process.pid, exit);
  }
  return exitCode(exit);
}

export function exitCode(exit: Exit): number {
  return typeof exit === 'number' ? exit : 128 + constants.signals[exit];
}

export function endSpan(span: Span, exit: Exit): void {
  span.setAttribute('process.exit.code', exitCode(exit));
  if (exit !== 0) span.setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}
