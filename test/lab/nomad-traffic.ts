// Writers that contend for one job.
import { type Api, createJob, editJob, idleJob, jobPath } from './index.ts';

/** 16 writers, spread over these addresses, add to one counter. Returns how many acknowledged additions are missing. */
export async function lostIncrements(apis: Api[], each = 2) {
  const { ID } = await createJob(apis[0], idleJob(undefined, { Meta: { n: '0' } }));
  const writer = async (api: Api) => {
    for (let i = 0; i < each; i++) await editJob(api, ID, ({ Meta }) => (Meta.n = String(Number(Meta.n) + 1)));
  };
  await Promise.all(Array.from({ length: 16 }, (_, n) => writer(apis[n % apis.length])));
  return 16 * each - Number((await apis[0].read(jobPath(ID))).Meta.n);
}
