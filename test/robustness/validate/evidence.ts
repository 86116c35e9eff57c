// One line on an excused write, with enough of its history to see whether the excuse is true.
import { type History, type Interval, overlap, type Send } from '../../lab/guarded-cluster/history.ts';
import { type Excuse, unguardedRaces } from './excuses.ts';
import { sendsByWrite } from './sends.ts';

/** Times are in milliseconds from the start of the write. */
export function evidence(history: History, excuse: Excuse): string {
  const write = history.writes.find(({ id }) => id === excuse.write);
  const at = (time: number) => Math.round(time - write.start);
  const during = ({ start, end }: Interval) => `${at(start)}..${at(end)}`;
  const describe = ({ by, member, answered, heard, orphaned, ...interval }: Send) =>
    [
      `${by} by member ${member} ${during(interval)} ${answered}`,
      heard !== answered && 'unheard',
      orphaned && `${orphaned.cause} at ${at(orphaned.at)}`,
    ]
      .filter(Boolean)
      .join(', ');

  const { id, policy, kept, authored, via, base, verdict, reply, end } = write;
  const terms = [policy, kept?.length && `keeping ${kept.join('+')}`, authored && 'authored'].filter(Boolean);
  const sends = sendsByWrite(history).get(id) ?? [];
  const races = excuse.kind === 'false-conflict' ? [] : unguardedRaces(history);
  const rivals = races
    .filter(({ pair }) => pair.some((send) => sends.includes(send)))
    .flatMap(({ pair }) => pair.filter((send) => !sends.includes(send)));
  const failedReads = history.failedReads.filter(({ by }) => by === id);
  const resets = history.resets.filter((reset) => reset.member === via.member && overlap(reset, write));
  return [
    `${excuse.kind} (${excuse.reason})`,
    `${history.object} ${id} (${terms.join(', ')}) on version ${base.version}, ${via.front} of member ${via.member}`,
    `${verdict} at ${at(end)}${reply ? ` ${JSON.stringify(reply)}` : ''}`,
    ...sends.map((send) => `sent ${describe(send)}`),
    ...rivals.map((send) => `raced ${describe(send)}`),
    ...failedReads.map((read) => `read failed ${during(read)} ${JSON.stringify(read.what)}`),
    ...resets.map((reset) => `reset at ${at(reset.start)}`),
  ].join(' | ');
}
