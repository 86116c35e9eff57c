// What each command's --help says besides its flags, and which flags are common enough to be shown there.
import type { CommandName } from '../settings/setting.ts';

export interface HelpPage {
  /** One line, for the list of commands. */
  readonly summary: string;
  readonly description: string;
  /** What follows the command's name. */
  readonly usage: string;
  /** The first also stands in the program's own help. */
  readonly examples: readonly string[];
  /** --help shows these flags, and --help-all the others too. */
  readonly commonFlags: readonly string[];
  readonly exitCodes: readonly (readonly [code: number, meaning: string])[];
}

const UPSTREAMS = ['docker-upstream', 'nomad-upstream'];
const WRONG_CALL = [2, 'a flag or an argument is wrong'] as const;
const UNDO_INCOMPLETE = [4, 'an undo is incomplete, and a person should look'] as const;
const NO_LOCK = [5, 'the lock could not be taken in time, or was lost'] as const;
const BYSTANDER_DOWN = [6, 'all that changed is healthy, but another service is down or was not pruned'] as const;

export const ABOUT =
  'Makes a deploy to Docker Swarm or Nomad land whole or not at all, and keeps each release for a rollback. ' +
  'As a sidecar proxy, it also prevents false version conflicts and lost edits on Swarm, Nomad, etcd and Swift.';

export const PAGES: Readonly<Record<CommandName, HelpPage>> = {
  run: {
    summary: 'run a command; with --atomic, its deploy lands or is undone',
    description:
      'Runs a command through a private sidecar, which prevents false version conflicts. ' +
      'With --atomic, all that the command deploys comes up healthy or is undone.',
    usage: '[options] -- COMMAND...',
    examples: [
      'specgate run --atomic -- docker stack deploy -c stack.yml shop',
      'specgate run --dry-run -- docker stack deploy -c stack.yml shop',
      'specgate run --atomic --lock shop -- nomad job run shop.nomad.hcl',
      'specgate run --atomic --lock shop --verify ./smoke-test.sh -- ./deploy.sh',
      'specgate run -- terraform apply',
    ],
    commonFlags: ['atomic', 'lock', 'wait', 'verify', 'dry-run', 'wait-timeout', 'logs', 'keep', ...UPSTREAMS],
    exitCodes: [
      [0, 'the command succeeded; with --wait or --atomic, the release is running'],
      [2, 'the command was not started: a flag is wrong, or it cannot be guarded'],
      [3, 'a rollout or --verify failed, or a write was refused or not guarded'],
      UNDO_INCOMPLETE,
      NO_LOCK,
      BYSTANDER_DOWN,
    ],
  },
  releases: {
    summary: 'show what was deployed, when and by whom, and what is live',
    description:
      'Lists the names that have releases, the revisions of NAME, or what revision REV changed. ' +
      "NAME is the deploy's --lock, or else its stack.",
    usage: '[options] [NAME [REV]]',
    examples: ['specgate releases shop', 'specgate releases shop 7 --logs 20', 'specgate releases --json'],
    commonFlags: ['json', 'logs', ...UPSTREAMS],
    exitCodes: [[1, 'there is no such name or revision, or a cluster could not be asked'], WRONG_CALL],
  },
  rollback: {
    summary: 'go back to an earlier revision, whole or not at all',
    description:
      'Deploys revision REV of NAME again, as a new atomic release. ' +
      'Without REV, it goes to the last good revision before the live one.',
    usage: '[options] NAME [REV]',
    examples: [
      'specgate rollback shop',
      'specgate rollback shop 7 --dry-run',
      'specgate rollback shop --verify ./smoke-test.sh',
    ],
    commonFlags: ['dry-run', 'verify', 'report', 'lock-timeout', 'wait-timeout', 'logs', ...UPSTREAMS],
    exitCodes: [
      [0, 'the earlier revision is running'],
      [2, 'there is no such name or revision, or a flag is wrong'],
      [3, 'the rollback or --verify failed, and was undone'],
      UNDO_INCOMPLETE,
      NO_LOCK,
      BYSTANDER_DOWN,
    ],
  },
  recover: {
    summary: 'finish or undo a deploy that was killed halfway',
    description:
      'Ends the interrupted release of NAME. If all of it had been sent and it comes up healthy, it stays. ' +
      "Otherwise it is undone. It is safe as a pipeline's last step.",
    usage: '[options] NAME',
    examples: ['specgate recover shop'],
    commonFlags: ['lock-timeout', 'wait-timeout', 'logs', ...UPSTREAMS],
    exitCodes: [
      [0, 'the release is wholly deployed or wholly undone, or none was interrupted'],
      WRONG_CALL,
      UNDO_INCOMPLETE,
      NO_LOCK,
    ],
  },
  explain: {
    summary: 'show why a deploy failed, and what runs now',
    description:
      'Shows what happened to a release, stack, service or job, and what runs now. ' +
      'If a name is ambiguous, type service/NAME, stack/NAME or job/NAME.',
    usage: '[options] NAME',
    examples: ['specgate explain shop', 'specgate explain shop_web --logs 20', 'specgate explain job/web --json'],
    commonFlags: ['json', 'admin-listen', 'logs', ...UPSTREAMS],
    exitCodes: [
      [0, 'it was explained, whether or not it is healthy'],
      [1, 'there is no such name, or its cluster could not be asked'],
      [2, 'the name is ambiguous, or a flag is wrong'],
    ],
  },
  locks: {
    summary: 'show who holds which deploy lock, or release one',
    description:
      'Lists the deploy locks that are held. `release NAME` takes one from its holder, which then sends no more writes. ' +
      'The lock of a killed deploy expires by itself.',
    usage: '[options] [release NAME]',
    examples: ['specgate locks', 'specgate locks --json', 'specgate locks release shop'],
    commonFlags: ['json', ...UPSTREAMS],
    exitCodes: [[1, 'there is no such lock, or a cluster could not be asked'], WRONG_CALL],
  },
  doctor: {
    summary: 'check that a deploy can work here, and say what to fix',
    description:
      "Checks the clusters that your CLIs point to: the connection, the token's rights, and all that a deploy needs. " +
      'It changes nothing. It takes the flags of serve, and checks that set-up too.',
    usage: '[options]',
    examples: ['specgate doctor', 'specgate doctor --nomad-upstream https://nomad.example.com:4646'],
    commonFlags: [...UPSTREAMS, 'etcd-upstream', 'nomad-token-file', 'recover-token-file'],
    exitCodes: [[0, 'no check failed, though some may warn'], [1, 'a check failed'], WRONG_CALL],
  },
  serve: {
    summary: 'run a standing sidecar for many clients',
    description:
      'Runs a sidecar until it is stopped. Point clients at its listener in place of the cluster. ' +
      'With no address, it serves the clusters that your CLIs point to.',
    usage: '[options]',
    examples: [
      'specgate serve --recover',
      'specgate serve --docker-listen unix:///run/specgate/docker.sock',
      'specgate serve --nomad-listen http://127.0.0.1:4747',
    ],
    commonFlags: [
      'docker-listen',
      'nomad-listen',
      ...UPSTREAMS,
      'policy',
      'keep',
      'admin-listen',
      'history',
      'recover',
      'recover-token-file',
    ],
    exitCodes: [],
  },
  health: {
    summary: 'check that a standing sidecar is ready',
    description: 'Asks a running sidecar whether it is ready, as a health check for a container or a unit.',
    usage: '[options]',
    examples: ['specgate health --admin-listen http://127.0.0.1:9470'],
    commonFlags: ['admin-listen'],
    exitCodes: [[0, 'it is ready'], [1, 'it is not ready, or does not answer'], WRONG_CALL],
  },
};
