// A write that waited is merged before Nomad has seen it, so the merge meets bodies that Nomad would refuse.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keepCounts } from '../../../src/fronts/nomad/authored/counts.ts';
import { registerEdit } from '../../../src/fronts/nomad/merge/edits.ts';
import { JOB } from '../../../src/clusters/nomad/shapes.ts';
import { predictStored } from '../../../src/fronts/nomad/merge/predict-stored.ts';
import { decide } from '../../../src/guard/decide.ts';
import { richJob } from '../../lab/nomad-files.ts';
import { holds } from '../../lab/seeded.ts';

const reservation: any = { take: () => true };
const base: any = predictStored(richJob('web'), { ID: 'web', Region: 'global', Namespace: 'default' });
const current = structuredClone(base);
Object.assign(current.TaskGroups[0], { Count: 4, Constraints: [{ LTarget: 'a' }] });
current.TaskGroups[0].Tasks[0].Resources.CPU = 900;
current.TaskGroups[0].RestartPolicy.Attempts = 9;

function paths(value: unknown, path: string[] = []): string[][] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[...path, key], ...paths(inner, [...path, key])]);
}

const junk = fc.constantFrom(null, 7, 'x', true, [], [null], [7], [[]], [{}], {}, { Name: 7 });
const spoiled = fc.tuple(fc.constantFrom(...paths(base)), junk).map(([path, value]) => {
  const Job = structuredClone(base);
  path.slice(0, -1).reduce((parent, key) => parent[key], Job)[path.at(-1)] = value;
  return Buffer.from(JSON.stringify({ Job }));
});

test("a value of any type, anywhere in a job, is a conflict or keeps the rival's change", async () => {
  const outcomes = { merged: 0, conflict: 0 };
  await holds(
    fc.property(spoiled, (body) => {
      const { edit } = registerEdit({ request: { body }, reservation } as any, undefined);
      const decision = decide(
        'merge',
        { version: '1', spec: base },
        { version: '2', spec: current },
        { shape: JOB, edit },
      );
      outcomes[decision.outcome]++;
      if (decision.outcome !== 'merged') expect(decision.outcome).toBe('conflict');
      else expect(decision.spec).toMatchObject({ TaskGroups: [{ Count: 4, Tasks: [{ Resources: { CPU: 900 } }] }] });
    }),
  );
  // The rival changed four fields of some two hundred, so most bodies must merge.
  expect(outcomes.merged).toBeGreaterThan(outcomes.conflict);
  expect(outcomes.conflict).toBeGreaterThan(0);
});

const WORDS = ['', 'Service', 'system', 'sysbatch', 'constructor', '__proto__', '${TASK}'];
const sparse = richJob('web');
const spoilings = fc.array(fc.tuple(fc.constantFrom(...paths(sparse)), fc.oneof(junk, fc.constantFrom(...WORDS))));

test('no job makes the merge throw, whatever its type and however many of its values are wrong', () =>
  holds(
    fc.property(fc.constantFrom<unknown>(...WORDS, 7, null), spoilings, (Type, changes) => {
      const Job = structuredClone({ ...sparse, Type });
      for (const [path, value] of changes) {
        const parent = path.slice(0, -1).reduce((block, key) => block?.[key], Job);
        if (typeof parent === 'object' && parent !== null) parent[path.at(-1)] = structuredClone(value);
      }
      const body = Buffer.from(JSON.stringify({ Job }));
      const { edit } = registerEdit({ request: { body }, reservation } as any, undefined);
      const [was, is] = [base, current].map((spec, n) => ({ version: String(n), spec }));
      expect(decide('merge', was, is, { shape: JOB, edit }).outcome).toBeOneOf(['merged', 'conflict']);
    }),
  ));

test('keeping counts changes the count or nothing', () =>
  holds(
    fc.asyncProperty(spoiled, async (body) => {
      const reader: any = { current: async () => ({ spec: current }), job: { namespace: 'default', id: 'web' } };
      reader.submission = async () => Buffer.from(JSON.stringify({ Format: 'json', Source: body.toString() }));
      const kept = await keepCounts({ body, request: body }, reader, reservation, undefined);
      const rest = (json: Buffer) =>
        JSON.parse(json.toString(), (key, value) => (/^(Count|Min)$/.test(key) ? 0 : value));
      expect(rest(kept?.body ?? body)).toEqual(rest(body));
    }),
  ));
