// A CLI that rejects a stack or job file tells no server, and a script without `set -e` goes on to deploy the rest.
// So each call that deploys a file must be seen to get as far as the cluster.
import type { Command } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import type { Refusal } from '../../release/contract.ts';

interface FileDeploy {
  readonly front: FrontDefinition;
  readonly subject: string;
  readonly pid: number;
}

export class FileDeploys {
  #unseen: FileDeploy[] = [];

  started(front: FrontDefinition, call: Command, pid: number): void {
    const { cli } = front.clients;
    const subject = cli?.intent(call) === 'deploys' ? cli.files?.subject(call) : undefined;
    if (subject === undefined) return;
    // A later try makes up for an earlier one. Standard input may be another file each time.
    this.#unseen = this.#unseen.filter((each) => each.front !== front || each.subject !== subject || subject === '-');
    this.#unseen.push({ front, subject, pid });
  }

  /** A request does not show its process, so it speaks for every call that still runs. */
  requested(front: FrontDefinition, target: string): void {
    if (!front.clients.cli?.files?.acceptedBy.test(target)) return;
    this.#unseen = this.#unseen.filter((each) => each.front !== front || !isAlive(each.pid));
  }

  /** Once the command has ended. */
  rejected(): Refusal[] {
    return this.#unseen.map(({ front, subject }) => ({
      kind: 'the deploy of',
      name: subject === '-' ? 'standard input' : subject,
      reason: `${front.clients.cli?.name} ended before it wrote a service or job; see its error above`,
    }));
  }
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    // Under sudo it runs as another user.
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
