// What is taken out of Nomad's part of a record.
import { expect, test } from 'vitest';
import { describeMissingPasswords, withoutPasswords, withPasswords } from '../../../src/clusters/nomad/credentials.ts';
import { essenceOf, redact } from '../../../src/clusters/nomad/stored.ts';

const config = (image: string) => ({ image, auth: [{ password: `secret of ${image}` }] });
const jobWith = (image: string) => ({
  TaskGroups: [{ Name: 'web', Tasks: [{ Name: 'main', Config: config(image) }] }],
});
const stored = (intent: object) =>
  JSON.stringify(redact({ is: 'intent', cluster: 'nomad', intent: { body: '{}', ...intent } } as any));

test.each([
  ['a task', { Job: jobWith('shop') }],
  ['a job in lower case', { job: { taskgroups: [{ tasks: [{ config: config('shop') }] }] } }],
  [
    'a Connect sidecar',
    { Job: { TaskGroups: [{ Services: [{ Connect: { SidecarTask: { Config: config('envoy') } } }] }] } },
  ],
  ['the tokens', { SecretID: 'secret', Job: { VaultToken: 'secret', consultoken: 'secret' } }],
])('a register is stored without the credentials of %s', (_name, body) => {
  expect(stored({ body: essenceOf('register', Buffer.from(JSON.stringify(body))) })).not.toContain('secret');
});

test.each([
  ['vault_token = "abc"', false],
  ['{"ConsulToken": "abc"}', false],
  ['{"ConsulToken": "", "VaultToken": null}', true],
])('the source %s is stored: %s', (Source, isStored) => {
  expect(stored({ submission: JSON.stringify({ Source }) }).includes('Source')).toBe(isStored);
});

test.each([
  ['a.test/shop:1', 'a.test/shop:2', true],
  ['shop:1', 'team/shop:2', true],
  ['a.test/shop:1', 'b.test/shop:1', false],
  ['a.test/shop:1', 'shop:1', false],
  ['docker://a.test/shop:1', 'docker://b.test/shop:1', false],
])('%s gets the password of %s: %s', (image, other, isGiven) => {
  const job = withPasswords(withoutPasswords(jobWith(image)), [jobWith(other)]);
  expect(JSON.stringify(job).includes(`secret of ${other}`)).toBe(isGiven);
  expect(describeMissingPasswords(job) === undefined).toBe(isGiven);
});
