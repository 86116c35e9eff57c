// The pure parts of a whole deploy on Swarm, in states that a real cluster shows only by chance.
import { describe, expect, test } from 'vitest';
import { detached, dockerCommands } from '../../../src/fronts/docker/clients/deploy-command.ts';
import { meets } from '../../../src/clusters/swarm/placement.ts';
import { withoutUpdates } from '../../../src/clusters/swarm/earlier-spec.ts';
import { RolloutJudge } from '../../../src/clusters/swarm/judge.ts';
import { wasDown } from '../../../src/clusters/swarm/survey.ts';
import { Verdicts } from '../../../src/release/verdicts.ts';

const at = (seconds: number) => new Date(seconds * 1000).toISOString();
const spec = (Image: string, extra = {}, template = {}): any => ({
  TaskTemplate: { ContainerSpec: { Image }, ForceUpdate: 0, ...template },
  Mode: { Replicated: { Replicas: 1 } },
  ...extra,
});
const task = (ID: string, of: any, State: string, seconds: number, extra = {}): any => ({
  ID,
  Slot: 1,
  NodeID: 'n1',
  Spec: of.TaskTemplate,
  CreatedAt: at(seconds),
  UpdatedAt: at(seconds),
  DesiredState: State === 'failed' ? 'shutdown' : 'running',
  Status: { State },
  ...extra,
});
/** A worker that has been told to become a manager. */
const node = (ID: string, Availability = 'active'): any => ({
  ID,
  Spec: { Role: 'manager', Availability, Labels: { zone: 'East' } },
  Status: { State: 'ready', Addr: '10.0.3.7' },
});

test('a service whose task started within the current second was not down', () => {
  const service: any = { ID: 's', Spec: spec('app:1') };
  expect(wasDown({ service, tasks: [task('t', service.Spec, 'running', 10.4)], at: 10_000 })).toBe(false);
});

test.for([
  ['stack deploy -c stack.yml shop', 'shop'],
  ['stack deploy Shop -c a.yml -c b.yml --prune', 'Shop'],
  ['-l debug --config dir stack up --compose-file=a.yml --resolve-image never -qc b.yml shop', 'shop'],
  ['stack --orchestrator swarm deploy -c - --detach=false -cother.yml -- shop', 'shop'],
  ['stack deploy -d --with-registry-auth shop -c stack', 'shop'],
  ['stack deploy -c stack.yml', undefined],
  ['stack deploy -c stack.yml one two', undefined],
  ['stack rm shop', undefined],
  ['run image stack deploy shop', undefined],
])('`docker %s` names the lock %s', ([line, name]) => {
  expect(dockerCommands.lockName('/usr/bin/docker', line.split(' '))).toBe(name);
});

test.for([
  ['stack deploy --detach=false -c a.yml shop', 'stack deploy --detach=true -c a.yml shop'],
  ['stack deploy -c a.yml shop -qd=0', 'stack deploy -c a.yml shop -qd=true'],
  ['stack deploy -c a.yml shop', 'stack deploy -c a.yml shop'],
  ['-l debug service scale web=3', '-l debug service scale --detach web=3'],
  ['service update web --args -d=false --detach=false', 'service update --detach web --args -d=false --detach=true'],
  [
    'service create -t -e A=1 -d=false app --detach=false',
    'service create --detach -t -e A=1 -d=true app --detach=false',
  ],
  ['stack rm --detach=false shop', undefined],
  ['run app service create', undefined],
])('`docker %s` does not wait as `docker %s`', ([line, expected]) => {
  expect(detached('/usr/bin/docker', line.split(' '))?.join(' ')).toBe(expected);
});

test.for([
  ['node.labels.zone == east', true],
  ['node.labels.Zone==east', false],
  ['node.labels.constructor!=x', true],
  ['NODE.ROLE!=worker', false],
  ['node.ip==10.0.0.0/16', true],
  ['node.ip!=10.0.3.7', false],
  ['node.ip!=10.0.3', false],
  ['node.label.zone!=west', false],
  ['node.role==worker', true],
] as const)('a node meets %s: %s', ([constraint, met]) => {
  expect(meets(node('n1'), [constraint])).toBe(met);
});

describe('a rollout from app:1 to app:2', () => {
  const [old, next] = [spec('app:1'), spec('app:2')];
  /** Judges one reading, taken 100 s into the cluster's life, of a service that was written just then. */
  function stateOf(service: object, tasks: any[], { stored = next, before = old, nodes = [], earlier = [] } = {}) {
    const judge = new RolloutJudge({ stored, updates: [{ before, stored, tasks: earlier, wasDown: false }] });
    const whole = { UpdatedAt: at(100), Spec: stored, PreviousSpec: before, ...service } as any;
    const { state } = judge.judge({ service: whole, tasks, nodes, checks: {}, startedAt: 0, endedAt: 0 }, false);
    return state === 'starting' ? 'under way' : state;
  }
  const completed = { UpdateStatus: { State: 'completed', CompletedAt: at(100) } };

  test('is healthy once its task has run for the monitoring period, and no sooner', () => {
    expect(stateOf({}, [task('t', next, 'running', 95)])).toBe('healthy');
    expect(stateOf(completed, [task('t', next, 'running', 96)])).toBe('under way');
  });

  test('is not healthy by a `completed` that belongs to another spec', () => {
    expect(stateOf(completed, [task('t', old, 'running', 0)])).toBe('under way');
    expect(stateOf({ ...completed, Spec: old, PreviousSpec: undefined }, [task('t', old, 'running', 0)])).toBe(
      'rolled back',
    );
    expect(stateOf({ ...completed, Spec: old, PreviousSpec: next }, [task('t', old, 'running', 0)])).toBe('replaced');
  });

  test('is not healthy while an old task runs beside the new one', () => {
    expect(stateOf({}, [task('t', old, 'running', 0), task('u', next, 'running', 90)])).toBe('under way');
  });

  test('is not failed by tasks that had failed before the write', () => {
    const failed = ['a', 'b', 'c'].map((id) => task(id, next, 'failed', 50));
    expect(stateOf({}, [...failed, task('d', next, 'preparing', 100)], { earlier: failed })).toBe('under way');
    expect(stateOf({}, failed)).toBe('failed');
  });

  test('does not take a task from before a change of ports or placement, before Swarm has reacted', () => {
    const running = task('t', old, 'running', 0);
    const published = spec('app:1', { EndpointSpec: { Ports: [{ TargetPort: 80 }] } });
    expect(stateOf({}, [running], { stored: published, earlier: [running] })).toBe('under way');
    const inZone = (zone: string) => spec('app:1', {}, { Placement: { Constraints: [`node.labels.zone==${zone}`] } });
    expect(stateOf({}, [running], { stored: inZone('west'), nodes: [node('n1')] })).toBe('under way');
    expect(stateOf({}, [running], { stored: inZone('east'), nodes: [node('n1')] })).toBe('healthy');
  });

  test('does not count a one-off task that completed before the release in between', () => {
    const once = (image: string) => spec(image, {}, { RestartPolicy: { Condition: 'none' } });
    const done = (image: string, seconds: number) =>
      task(image, once(image), 'complete', seconds, { DesiredState: 'shutdown' });
    expect(stateOf({}, [done('app:2', 0), done('app:1', 50)], { stored: once('app:2') })).toBe('under way');
    expect(stateOf({}, [done('app:1', 0), done('app:2', 50)], { stored: once('app:2') })).toBe('healthy');
  });

  test('waits for Swarm to take a scale-down up', () => {
    expect(stateOf({}, [task('t', next, 'running', 0), task('u', next, 'running', 0, { Slot: 2 })])).toBe('under way');
  });

  test('needs a task on every active node if it is global', () => {
    const stored = spec('app:2', { Mode: { Global: {} } });
    const tasks = [task('t', stored, 'running', 0)];
    expect(stateOf({}, tasks, { stored, nodes: [node('n1'), node('n2')] })).toBe('under way');
    expect(stateOf({}, tasks, { stored, nodes: [node('n1'), node('n2', 'drain')] })).toBe('healthy');
  });
});

describe('what newer daemons and odd nodes show', () => {
  const judged = (stored: any, tasks: any[], nodes = []) => {
    const service = { UpdatedAt: at(100), Spec: stored } as any;
    return new RolloutJudge({ stored, updates: [] }).judge(
      { service, tasks, nodes, checks: {}, startedAt: 0, endedAt: 0 },
      false,
    );
  };

  test('a task runs its spec though only the service names its networks, if it is attached to them', () => {
    const stored = spec('app:1', {}, { Networks: [{ Target: 'net' }] });
    const attached = { NetworksAttachments: [{ Network: { ID: 'net' } }] };
    expect(judged(stored, [task('t', spec('app:1'), 'running', 0, attached)]).state).toBe('healthy');
    expect(judged(stored, [task('t', spec('app:1'), 'running', 0)]).state).toBe('starting');
  });

  test('a global job needs no task on a node whose state is unknown', () => {
    const stored = spec('app:1', { Mode: { GlobalJob: {} } });
    const nodes = [node('n1'), { ...node('n2'), Status: { State: 'unknown' } }];
    expect(judged(stored, [task('t', stored, 'complete', 99)], nodes)).toMatchObject({
      state: 'healthy',
      detail: '1 of 1 completed',
    });
  });
});

describe('a slow rollout under the default limits', () => {
  /** Looks every 10 s at replicas of which one more runs every `stepS`, up to `last`. Returns the verdict and its time. */
  function outcome({ replicas, stepS, monitorS, last = replicas }: Record<string, number>) {
    const stored = spec('app:2', {
      Mode: { Replicated: { Replicas: replicas } },
      UpdateConfig: { Monitor: monitorS * 1e9 },
    });
    const judge = new RolloutJudge({ stored, updates: [] });
    const object = { kind: 'service', name: 'web', watch: undefined };
    const verdicts = new Verdicts([object], undefined, 0);
    for (let seconds = 0; ; seconds += 10) {
      const slots = Array.from({ length: Math.min(last, Math.floor(seconds / stepS) + 1) }, (_, slot) => slot);
      const tasks = slots.map((slot) => task(`t${slot}`, stored, 'running', slot * stepS, { Slot: slot + 1 }));
      const [service, now] = [{ UpdatedAt: at(0), Spec: stored } as any, seconds * 1000];
      verdicts.note(
        object,
        judge.judge({ service, tasks, nodes: [], checks: {}, startedAt: now, endedAt: now }, false),
        now,
      );
      const verdict = verdicts.of(object, now);
      if (verdict) return [verdict.state, seconds];
    }
  }

  test('passes however long it takes, as long as it advances or waits out its `monitor`', () => {
    expect(outcome({ replicas: 9, stepS: 50, monitorS: 5 })).toEqual(['healthy', 410]);
    expect(outcome({ replicas: 1, stepS: 50, monitorS: 450 })).toEqual(['healthy', 450]);
  });

  test('times out five minutes after its last step, plus what its spec asks for', () => {
    expect(outcome({ replicas: 9, stepS: 50, monitorS: 10, last: 3 })).toEqual(['timed out', 110 + 300 + 20]);
  });
});

describe('the spec that an undo stores', () => {
  const restarted = (count: number, extra = {}) => spec('app:1', extra, { ForceUpdate: count });

  test("keeps another's edit from between two writes of the command", () => {
    const theirs = { Labels: { team: 'a' } };
    const updates = [
      { before: spec('app:1', { Labels: {} }), stored: spec('app:2', { Labels: {} }) },
      { before: spec('app:2', theirs), stored: spec('app:3', theirs) },
    ];
    expect(withoutUpdates(spec('app:3', theirs), updates)).toEqual({ spec: spec('app:1', theirs) });
  });

  test('asks for no restart that nobody asked for', () => {
    const updates = [{ before: restarted(2), stored: restarted(3) }];
    expect(withoutUpdates(restarted(3), updates)).toEqual({ spec: restarted(2) });
    expect(withoutUpdates(restarted(2), updates)).toEqual({ spec: restarted(2) });
    expect(withoutUpdates(restarted(4), updates)).toEqual({ spec: restarted(4) });
  });
});
