// One member replacement, as a script does it: each step straight after the last.
import { setTimeout as sleep } from 'node:timers/promises';
import type { EtcdMember } from './etcd.ts';
import type { Etcdctl } from './etcd-ctl.ts';

/**
 * Removes a live member, kills it, adds it again and starts it. A step that fails is repeated, so that the cluster
 * ends up whole. Returns the distinct errors that were met: none in a clean round.
 */
export async function replaceMember(ctl: Etcdctl, member: EtcdMember): Promise<string[]> {
  const errors = new Set<string>();
  const deadline = Date.now() + 80_000;
  const persist = async (step: string, attempt: () => Promise<unknown>) => {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (Date.now() > deadline) throw error;
        errors.add(`${step}: ${/member count is unequal|(?<=^Error: ).*/m.exec(error.message)?.[0] ?? error.message}`);
        await sleep(200);
      }
    }
  };
  // After a timeout the change may have been made all the same, so a repeat first undoes or skips it.
  const listedAs = async () =>
    (await ctl.ok('member', 'list'))
      .split('\n')
      .map((line) => line.split(', '))
      .find((fields) => fields[3] === member.peerUrl)?.[0];
  const remove = async () => {
    const id = errors.size === 0 ? member.id : await listedAs();
    if (id) await ctl.ok('member', 'remove', id);
  };

  await persist('remove', remove);
  await member.kill();
  let printed: string;
  await persist('add', async () => {
    if (errors.size > 0) await remove();
    printed = await ctl.ok('member', 'add', member.name, '--peer-urls', member.peerUrl);
  });
  await persist('start', () => member.join(printed));
  return [...errors];
}
