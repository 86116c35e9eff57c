// A CLI that rejects a file or a flag, or finds no such service, sends no write. A script without `set -e` then goes on to
// deploy the rest. So each call that deploys must be seen to get as far as the cluster.
import type { Command, ExpectedWrite } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import type { Refusal } from '../../release/contract.ts';
import { ignoresFailureOf } from './ignored-failures.ts';
import type { Script } from './scripts.ts';

interface Unseen extends ExpectedWrite {
  readonly front: FrontDefinition;
  readonly pid: number;
  requestsLeft: number;
}

export class ExpectedWrites {
  #unseen: Unseen[] = [];

  started(front: FrontDefinition, call: Command, pid: number): void {
    const { cli } = front.clients;
    const expected = cli?.intent(call) === 'deploys' ? cli.expectedWrite?.(call) : undefined;
    if (!expected) return;
    this.#unseen = this.#unseen.filter((each) => each.front !== front || !makesUpFor(each, expected));
    this.#unseen.push({ ...expected, front, pid, requestsLeft: expected.names.length });
  }

  /** A request does not show its process, so it speaks for every call that still runs. */
  requested(front: FrontDefinition, requestLine: string): void {
    for (const each of this.#unseen)
      if (each.front === front && each.shownBy.test(requestLine) && isAlive(each.pid)) each.requestsLeft--;
    this.#unseen = this.#unseen.filter(({ requestsLeft }) => requestsLeft > 0);
  }

  /** Once the command has ended. A script may well try a service that is not there, if it looks at how that ends. */
  rejected(scripts: readonly Script[]): Refusal[] {
    return this.#unseen
      .filter(
        ({ front, verb, names }) => !verb || ignoresFailureOf(scripts, front.clients.cli?.name ?? '', verb, names),
      )
      .map(({ front, names }) => ({
        kind: 'the deploy of',
        name: names.map((name) => (name === '-' ? 'standard input' : name)).join(' or '),
        reason: `${front.clients.cli?.name} ended before it wrote the service or job; see its error above`,
      }));
  }
}

/** A later try makes up for an earlier one, and a stack for its services. Standard input may be another file each time. */
function makesUpFor(earlier: ExpectedWrite, later: ExpectedWrite): boolean {
  if (!earlier.verb) return !later.verb && earlier.names[0] === later.names[0] && later.names[0] !== '-';
  const covers = (name: string, other: string): boolean => (later.verb ? name === other : name.startsWith(`${other}_`));
  return earlier.names.some((name) => later.names.some((other) => covers(name, other)));
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    // Under sudo it runs as another user.
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
