// The lab's own promises, on which the other tests rest.
import { existsSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { heldRollout, moveNode, moveSwarm, type Swarm, start, startSwarm } from './index.ts';
import { suite } from './suite.ts';

suite('the process helper', ['namespace'], () => {
  test('fails when a process leaves a child behind, and ends that child', async () => {
    const parent = start('sh', ['-c', 'sleep 600 & echo started'], { kept: true });
    await parent.until('its output', () => parent.stdout);
    await expect(parent.stop()).rejects.toThrow('left processes behind');
    await parent.exited;
  });
});

suite('the recipes move a version and leave the spec alone', ['swarm'], () => {
  let swarm: Swarm;
  beforeAll(async () => {
    swarm = await startSwarm();
  });

  async function expectOnlyVersionMoves(path: string, move: () => Promise<unknown>) {
    const before = await swarm.api.read(path);
    await move();
    const after = await swarm.api.read(path);
    expect(after.Version).not.toEqual(before.Version);
    expect(after.Spec).toEqual(before.Spec);
  }

  test('of a service', async () => {
    const rollout = await heldRollout(swarm);
    await expectOnlyVersionMoves(rollout.path, () => rollout.finish());
  });

  test('of a node', () => expectOnlyVersionMoves(`/nodes/${swarm.nodeId}`, () => moveNode(swarm)));

  test('of the swarm', () => expectOnlyVersionMoves('/swarm', () => moveSwarm(swarm)));

  test('of a node, by a restart that brings the control socket back', async () => {
    await expectOnlyVersionMoves(`/nodes/${swarm.nodeId}`, () => swarm.restart());
    expect(existsSync(swarm.controlSocket)).toBe(true);
  });
});
