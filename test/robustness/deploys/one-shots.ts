// Every release has a migration, which logs what happens to it. None may be stopped, or run twice.
import type { Deploy } from './check.ts';

/** That of a bad release outlasts the release's failure, so that the undo meets it running. */
export function migrationScript(log: string, release: string, bad: boolean) {
  const say = (event: string) => `echo ${release} ${event} >>${log}`;
  return `trap '${say('killed')}; exit 1' INT TERM; ${say('begin')}; sleep ${bad ? 6 : 1} & wait; ${say('commit')}`;
}

export function eventsOf(log: string, release: string): string[] {
  const lines = log.split('\n').map((line) => line.split(' '));
  return lines.filter(([name]) => name === release).map(([, event]) => event);
}

/** `log` is read when no migration runs any more. */
export function checkOneShots(deploys: Pick<Deploy, 'id' | 'exit' | 'output'>[], log: string): string[] {
  return deploys.flatMap(({ id, exit, output }) => {
    const events = eventsOf(log, id);
    const count = (event: string) => events.filter((each) => each === event).length;
    const problems = [
      count('begin') > 1 && 'was run twice',
      (count('killed') > 0 || count('commit') < count('begin')) && 'was killed',
      exit === 0 && events.length === 0 && 'never ran, though the deploy succeeded',
    ];
    return problems.filter(Boolean).map((what) => `the migration of ${id} ${what} (${events.join(', ')})\n${output}`);
  });
}
