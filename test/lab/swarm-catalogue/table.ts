// The kinds of service that people run on Swarm, each with its releases and the verdict that each release deserves.
// A story is one service's releases in turn. The unit tests judge recordings of every story, and the `live` ones are also
// deployed through `specgate run`.
import { IMAGE } from '../dockerd.ts';

/** The lab's image with a health check of its own, which passes once the file /well is there. */
export const CHECKED_IMAGE = 'checked:lab';

export interface Release {
  name: string;
  /** The service, as a stack file has it. */
  part: object;
  /** `waits` is no verdict: the wait would time out. */
  verdict: 'healthy' | 'failed' | 'paused' | 'rolled back' | 'waits';
  says: RegExp;
  /** An undo would leave its spec. */
  runsOnce?: boolean;
  /** Its failure is none of this deploy's. */
  isBystander?: boolean;
}

export interface Story {
  name: string;
  releases: Release[];
  live?: boolean;
}

type Fields = Record<string, any>;

const STAY = "trap 'exit 0' TERM; sleep 86400 & wait";
const SCRIPT = {
  serve: `touch /well; ${STAY}`,
  /** It never passes its health check, and exits with 0 when it is stopped for that. */
  ail: STAY,
  crash: 'exit 7',
  crashLater: 'touch /well; sleep 2; exit 7',
  finish: 'sleep 1',
  finishAtOnce: 'true',
};
const HEALTHCHECK = { test: ['CMD', 'cat', '/well'], interval: '1s', retries: 3 };
const ON_WORKER = { constraints: ['node.role == worker'] };
const NO_SUCH_LABEL = { constraints: ['node.labels.zone == nowhere'] };
const EXIT_7 = /task: non-zero exit \(7\).* \(task \w{12} on node-\d\)/;
const UNHEALTHY = /its health check failed with exit code 1: cat: can't open '\/well'.* \(task \w{12} on node-0\)/;
const COMPLETED = /^1 of 1 completed$/;
const RUNNING = /^1 of 1 running$/;

/** Makes the releases of one kind of service. It runs on the manager unless `deploy` says otherwise. */
function kind(script: string, { deploy = {}, ...own }: Fields = {}) {
  return (release: number, { script: instead = script, deploy: changes = {}, ...more }: Fields = {}) => ({
    image: IMAGE,
    command: ['sh', '-c', instead],
    environment: { RELEASE: String(release) },
    networks: ['host'],
    ...own,
    ...more,
    deploy: { placement: { constraints: ['node.role == manager'] }, ...deploy, ...changes },
  });
}

type Kind = ReturnType<typeof kind>;

const restart = (condition: string, more = {}) => ({ restart_policy: { condition, delay: '1s', ...more } });
const server = (deploy: Fields = {}, own: Fields = {}) =>
  kind(SCRIPT.serve, { ...own, deploy: { ...restart('any'), ...deploy } });
const once = (deploy: Fields, own: Fields = {}) => kind(SCRIPT.finish, { ...own, deploy });

const web = server();
const pair = server({ replicas: 2, update_config: { parallelism: 1, delay: '3s' } });
const startFirst = server({ update_config: { order: 'start-first' } }, { healthcheck: HEALTHCHECK });
const selfReverting = server({ update_config: { failure_action: 'rollback', monitor: '10s' } });
const persistent = server({ update_config: { failure_action: 'continue' } });
const limited = server(restart('on-failure', { max_attempts: 1 }));
const checked = server(restart('on-failure'), { healthcheck: HEALTHCHECK });
const checkedByImage = server(restart('on-failure'), { image: CHECKED_IMAGE });
const checkedElsewhere = server({ ...restart('on-failure'), placement: ON_WORKER }, { image: CHECKED_IMAGE });
const published = server(restart('on-failure'), { networks: ['default'], ports: [{ target: 80, mode: 'host' }] });
const neverRestarted = server(restart('none'));
const agent = server({ mode: 'global', placement: {} });
const foreignAgent = server({ mode: 'global', placement: { constraints: ['node.platform.os == windows'] } });
const spare = server({ replicas: 0 });
const declaredServer = server({ ...restart('on-failure'), labels: { 'specgate.wait': 'healthy' } });
const unwatched = server({}, { labels: { 'specgate.wait': 'none' } });

const job = once({ mode: 'replicated-job', ...restart('none') });
const retriedJob = once({ mode: 'replicated-job', replicas: 2, ...restart('on-failure') });
const globalJob = once({ mode: 'global-job', placement: {}, ...restart('none') });
const runOnce = once(restart('none'));
const retried = once(restart('on-failure'));
const revertedOnce = once({ ...restart('none'), update_config: { failure_action: 'rollback', monitor: '20s' } });
const appImageOnce = kind(SCRIPT.finishAtOnce, { image: CHECKED_IMAGE, deploy: restart('on-failure') });
const appImageElsewhere = kind(SCRIPT.finishAtOnce, {
  image: CHECKED_IMAGE,
  deploy: { ...restart('none'), placement: ON_WORKER },
});
const everywhereOnce = once({
  mode: 'global',
  placement: {},
  ...restart('none'),
  update_config: { failure_action: 'continue' },
});
const inTurnsOnce = once({ replicas: 2, ...restart('none'), update_config: { delay: '20s', monitor: '20s' } });
const nightly = once(restart('any', { delay: '24h' }));
const cronJob = once({ replicas: 0, ...restart('none'), labels: { 'swarm.cronjob.enable': 'true' } });
const declaredOnce = once({ ...restart('any', { delay: '10s' }), labels: { 'specgate.wait': 'complete' } });

const passes = (name: string, part: object, says: RegExp, runsOnce = false): Release => ({
  name,
  part,
  verdict: 'healthy',
  says,
  runsOnce,
});
const fails = (name: string, part: object, verdict: Release['verdict'], says: RegExp, more = {}): Release => ({
  name,
  part,
  verdict,
  says,
  ...more,
});
const RUNS_ONCE = { runsOnce: true };

/** A first deploy, an unchanged re-run and a good release, and then the bad ones. */
function life(name: string, make: Kind, says: RegExp, runsOnce: boolean, ...bad: Release[]): Story {
  const good = [
    passes('first deploy', make(1), says, runsOnce),
    passes('unchanged', make(1), says, runsOnce),
    passes('good release', make(2), says, runsOnce),
  ];
  return { name, releases: [...good, ...bad] };
}
const serving = (name: string, make: Kind, says: RegExp, ...bad: Release[]) => life(name, make, says, false, ...bad);
const ending = (name: string, make: Kind, says: RegExp, ...bad: Release[]) => life(name, make, says, true, ...bad);
const story = (name: string, ...releases: Release[]): Story => ({ name, releases });
const live = (chosen: Story): Story => ({ ...chosen, live: true });

const crash = { script: SCRIPT.crash };
const ail = { script: SCRIPT.ail };
const quit = { script: SCRIPT.finishAtOnce };
const unplaced = { deploy: { placement: NO_SUCH_LABEL } };
const watchful = { update_config: { monitor: '20s' } };

export const CATALOGUE: Story[] = [
  live(
    serving(
      'a server',
      web,
      RUNNING,
      fails('crashes', web(3, { ...crash, deploy: watchful }), 'paused', EXIT_7),
      fails('still crashes', web(3, { ...crash, deploy: watchful }), 'failed', EXIT_7, { isBystander: true }),
      passes('is mended', web(4), RUNNING),
    ),
  ),
  story('a new server that crashes', fails('at once', web(1, crash), 'failed', /\(7\), 3 times/)),
  story(
    'a new server that flaps',
    fails('after two seconds', web(1, { script: SCRIPT.crashLater, deploy: watchful }), 'failed', EXIT_7),
  ),
  story('a new server that exits with 0', fails('at once', web(1, quit), 'failed', /^task: exited with 0, 3 times/)),
  story(
    'a new server with no image',
    fails('is rejected', web(1, { image: 'missing:lab' }), 'failed', /No such image: missing:lab/),
  ),
  story(
    'a new server with a missing folder',
    fails('is rejected', web(1, { volumes: ['/missing:/data'] }), 'failed', /bind source path does not exist/),
  ),
  live(
    story(
      'a new server with a password in its entrypoint',
      fails(
        'cannot start',
        web(1, { entrypoint: ['migrate --password=opensesame'] }),
        'failed',
        /^(?!.*opensesame).*\*\*\*/,
      ),
    ),
  ),
  story(
    'a new server that no node can take',
    fails('by its constraints', web(1, unplaced), 'waits', /no suitable node/),
  ),
  story(
    'a new server that needs too much',
    fails(
      'memory',
      web(1, { deploy: { resources: { reservations: { memory: '4096G' } } } }),
      'waits',
      /insufficient resources/,
    ),
  ),
  serving(
    'two replicas in turn',
    pair,
    /^2 of 2 running$/,
    fails(
      'crashes',
      pair(3, { ...crash, deploy: { update_config: { delay: '20s', monitor: '20s' } } }),
      'paused',
      EXIT_7,
    ),
  ),
  serving(
    'a server that starts first',
    startFirst,
    RUNNING,
    fails('is unhealthy', startFirst(3, ail), 'paused', UNHEALTHY),
  ),
  serving(
    'a server that Swarm rolls back',
    selfReverting,
    RUNNING,
    fails('crashes', selfReverting(3, crash), 'rolled back', EXIT_7),
  ),
  serving(
    'a server whose rollout continues',
    persistent,
    RUNNING,
    fails('crashes', persistent(3, crash), 'failed', EXIT_7),
  ),
  serving(
    'a server with few attempts',
    limited,
    RUNNING,
    fails('uses them up', limited(3, { ...crash, deploy: watchful }), 'paused', EXIT_7),
  ),
  live(
    serving(
      'a checked server that restarts on failure',
      checked,
      RUNNING,
      fails('is unhealthy', checked(3, ail), 'paused', UNHEALTHY),
      passes('is mended', checked(4), RUNNING),
    ),
  ),
  live(story('a new checked server', fails('is unhealthy', checked(1, ail), 'failed', UNHEALTHY))),
  story(
    'a checked server that stops serving',
    passes('first deploy', checked(1), RUNNING),
    fails('exits with 0', checked(2, quit), 'paused', /exited with 0; if it is meant to/),
  ),
  story(
    'a new checked server that ignores SIGTERM',
    fails('is unhealthy', checked(1, { script: 'sleep 86400', stop_grace_period: '1ms' }), 'failed', UNHEALTHY),
  ),
  story(
    'a server that its image checks, and that stops serving',
    passes('first deploy', checkedByImage(1), RUNNING),
    fails('exits with 0', checkedByImage(2, quit), 'paused', /exited with 0/),
  ),
  serving(
    'a server that its image checks',
    checkedByImage,
    RUNNING,
    fails('is unhealthy', checkedByImage(3, ail), 'paused', UNHEALTHY),
  ),
  live(
    story(
      'a new checked server on another node',
      fails('is unhealthy', checkedElsewhere(1, ail), 'failed', /failing health check.* on node-1/),
    ),
  ),
  serving(
    'a server with a port',
    published,
    RUNNING,
    fails('exits with 0', published(3, { ...quit, deploy: watchful }), 'paused', /exited with 0/),
  ),
  serving(
    'a server that is never restarted',
    neverRestarted,
    RUNNING,
    fails('crashes', neverRestarted(3, { ...crash, deploy: watchful }), 'paused', EXIT_7),
  ),
  live(
    serving(
      'an agent on every node',
      agent,
      /^2 of 2 running$/,
      fails('has a mistyped constraint', agent(2, unplaced), 'failed', /runs nowhere/),
      fails('still has it', agent(2, unplaced), 'failed', /runs nowhere/, { isBystander: true }),
    ),
  ),
  story(
    'a new agent with an unknown constraint',
    fails(
      'under !=',
      agent(1, { deploy: { placement: { constraints: ['node.label.gpu != yes'] } } }),
      'failed',
      /knows no node\.label\.gpu/,
    ),
  ),
  story('a new agent that crashes', fails('at once', agent(1, crash), 'failed', EXIT_7)),
  serving('an agent for nodes that are not there', foreignAgent, /^no node meets its constraints$/),
  serving('a server with no replicas', spare, /^0 of 0 running$/),
  story('a server that is labelled as one', fails('exits with 0', declaredServer(1, quit), 'failed', /exited with 0/)),
  live(story('an unwatched service', passes('crashes', unwatched(1, crash), /not watched/))),

  live(
    ending(
      'a job',
      job,
      COMPLETED,
      fails('fails', job(3, crash), 'failed', EXIT_7, RUNS_ONCE),
      fails('fails again', job(3, crash), 'failed', EXIT_7, RUNS_ONCE),
    ),
  ),
  ending(
    'a job that is retried',
    retriedJob,
    /^2 of 2 completed$/,
    fails('always fails', retriedJob(3, crash), 'failed', EXIT_7, RUNS_ONCE),
  ),
  story(
    'a new job that no node can take',
    fails('by its constraints', job(1, unplaced), 'waits', /no suitable node/, RUNS_ONCE),
  ),
  story(
    'a new job that its image checks',
    fails('is stopped as unhealthy', job(1, { ...ail, image: CHECKED_IMAGE }), 'failed', UNHEALTHY, RUNS_ONCE),
  ),
  ending(
    'a job on every node',
    globalJob,
    /^2 of 2 completed$/,
    fails('fails', globalJob(3, crash), 'failed', EXIT_7, RUNS_ONCE),
  ),
  live(
    ending(
      'a migration that is never restarted',
      runOnce,
      COMPLETED,
      fails('fails', runOnce(3, { ...crash, deploy: watchful }), 'paused', EXIT_7, RUNS_ONCE),
      fails('is not run again', runOnce(3, { ...crash, deploy: watchful }), 'failed', EXIT_7, RUNS_ONCE),
      passes('is mended, and takes longer than `monitor`', runOnce(4, { script: 'sleep 8' }), COMPLETED, true),
    ),
  ),
  ending(
    'a migration that is retried',
    retried,
    COMPLETED,
    fails('always fails', retried(3, { ...crash, deploy: watchful }), 'paused', EXIT_7, RUNS_ONCE),
  ),
  story(
    'a migration that Swarm rolls back',
    passes('first deploy', revertedOnce(1), COMPLETED, true),
    passes('good release', revertedOnce(2), /^1 of 1 completed, and Swarm then ran its earlier spec/, true),
    fails('fails', revertedOnce(3, crash), 'rolled back', EXIT_7, RUNS_ONCE),
  ),
  live(ending("a migration with the app's image", appImageOnce, COMPLETED)),
  ending("a migration with the app's image on another node", appImageElsewhere, COMPLETED),
  ending('a clean-up on every node', everywhereOnce, /^2 of 2 completed$/),
  story(
    'a run-once service whose replicas take turns',
    passes('first deploy', inTurnsOnce(1), /^2 of 2 completed$/, true),
    fails('is run by only one', inTurnsOnce(2), 'paused', /set update_config.failure_action to continue/, RUNS_ONCE),
  ),
  live(
    ending(
      'a nightly backup',
      nightly,
      COMPLETED,
      fails('fails', nightly(3, { ...crash, deploy: watchful }), 'paused', EXIT_7, RUNS_ONCE),
    ),
  ),
  ending("a scheduler's job", cronJob, /^0 of 0 completed$/),
  ending('a frequent task that is labelled as one', declaredOnce, COMPLETED),
];
