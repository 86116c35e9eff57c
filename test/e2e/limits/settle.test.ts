// A real Nomad shows this only when a lost write and the next meet within one commit, as they do in the runs under faults.
import type { ServerResponse } from 'node:http';
import { expect, test } from 'vitest';
import { checkedRegister, idleJob, startNomadSidecar, startScriptedUpstream } from '../../lab/index.ts';

test.each<[string, (response: ServerResponse) => unknown]>([
  ['a reset', (response) => response.destroy()],
  ["a gateway's 502", (response) => response.writeHead(502).end()],
])('after %s, a Nomad write keeps its turn while it may still be applied', async (_name, fail) => {
  const arrivals: number[] = [];
  const upstream = await startScriptedUpstream((_request, response) =>
    arrivals.push(performance.now()) === 1 ? fail(response) : response.end('{"JobModifyIndex":2}'),
  );
  const { api } = await startNomadSidecar({ url: upstream.host });
  const job = idleJob();
  const replies = await Promise.all([checkedRegister(api, job, 1), checkedRegister(api, job, 1)]);

  expect(replies.map(({ status }) => status).sort((a, b) => a - b)).toEqual([200, 502]);
  // A lower bound, which load cannot break.
  expect(arrivals[1] - arrivals[0]).toBeGreaterThan(1500);
});
