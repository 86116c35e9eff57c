// A short run of the simulation, and the proof that it can fail: each broken module is caught, for the right reason.
import { expect, test } from 'vitest';
import { BREAKAGES, type Breakage } from '../robustness/broken.ts';
import { load, type Replacement } from './load.ts';
import { Totals } from './totals.ts';

const SEEDS = 96;
const MAX_SEARCH = 2_000;

const broken = (name: Breakage, workload: string, kind: string) => [name, workload, kind, BREAKAGES[name]] as const;
const CASES: (readonly [name: string, workload: string, kind: string, Replacement])[] = [
  broken('retries blindly with a fresh version', 'swarm', 'lost-edit'),
  broken('claims to know no base', 'swarm', 'false-conflict'),
  broken('merges under every policy', 'swarm', 'policy-ignored'),
  broken('has no queue', 'nomad', 'lost-edit'),
  broken('sends again when no reply comes', 'swarm', 'second-send'),
  broken('says that an unanswered write was not sent', 'swarm', 'refused-but-applied'),
  [
    'trusts its first reading of a version that a restore has reused',
    'swarm',
    'lost-edit',
    [
      'ledger',
      `export class Ledger extends real.Ledger {
        remember(key, ...rest) { if (!this.hold(key)) super.remember(key, ...rest); }
      }`,
    ],
  ],
  [
    'gives up its turn while a stalled Nomad has its write',
    'nomad',
    'lost-edit',
    [
      'guard',
      `export class Guard extends real.Guard {
        write(write) {
          const forget = (error) => { error.pending = undefined; throw error; };
          return super.write({ ...write, untilAnswering: undefined, send: (...args) => write.send(...args).catch(forget) });
        }
      }`,
    ],
  ],
  [
    'takes no lock beside other sidecars',
    'nomad',
    'lost-edit',
    ['../fronts/nomad/multi-sidecar/locks', `export class JobLocks { async acquire() {} }`],
  ],
  [
    'keeps no live value',
    'swarm',
    'kept-overwritten',
    ['../spec/keep', `export const keepLive = (_, spec) => ({ spec, paths: [] });`],
  ],
  [
    'writes a state lock without a claim',
    'swift',
    'two-holders',
    [
      '../fronts/shared/state-lock/claim',
      `export class Claimant { async attempt() { return { remainingMs: () => 13000, async release() {} }; } }`,
    ],
  ],
  [
    'deploys without confirming its lease',
    'deploys',
    'bad-deploy',
    ['../release/lease', `real.Lease.prototype.confirm = async () => {};`],
  ],
];

const intact = await load();

test('no seed shows a violation, and the seeds put every fault and outcome to the test', async () => {
  const totals = new Totals();
  for (let seed = 1; seed <= SEEDS; seed++) totals.add(await intact.simulate(seed));
  expect([...totals.failures, ...totals.overCap]).toEqual([]);
  const { swarm, nomad, swift, deploys } = totals.counts;
  const faults = ['delay', 'lost reply', 'pause', 'kill', 'partition', 'stall', 'restore', 'hang-up', 'SIGTERM'];
  expect(Object.keys(totals.faults).sort()).toEqual(faults.sort());
  for (const { savedAsOwed, realConflicts, unansweredButApplied } of [swarm, nomad]) {
    expect(Math.min(savedAsOwed, realConflicts, unansweredButApplied)).toBeGreaterThan(5);
  }
  expect(
    Math.min(swarm.coalesced, nomad.coalesced, swift.handovers, deploys['exit 0'], deploys['exit 3']),
  ).toBeGreaterThan(2);
});

test.each(CASES)('a sidecar that %s is caught on %s (%s), and its seed replays exactly', async (...each) => {
  const [, workload, kind, replacement] = each;
  const { simulate, workloadOf } = await load(replacement);
  for (let seed = 1; seed <= MAX_SEARCH; seed++) {
    if (workloadOf(seed) !== workload) continue;
    const result = await simulate(seed);
    if (!result.violations.some((violation) => violation.kind === kind)) continue;
    expect(JSON.stringify(await simulate(seed))).toBe(JSON.stringify(result));
    expect((await intact.simulate(seed)).violations).toEqual([]);
    return;
  }
  expect.fail(`no ${kind} in ${MAX_SEARCH} seeds`);
});
