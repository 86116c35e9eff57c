// The records of a Terraform run's lock and state, on the swift and s3 fronts.
import { beforeAll, expect, test } from 'vitest';
import { nameOf, reasonOf } from '../../../page/words.ts';
import { type HistoryListener, historyListener } from '../../lab/history.ts';
import { freePort, SWIFT, SWIFT_USERS, startSwift, swiftLogin } from '../../lab/index.ts';
import { startS3Sidecar } from '../../lab/s3.ts';
import { suite } from '../../lab/suite.ts';

const SECRET = 'planted-in-the-state';
const lockBody = (ID: string) =>
  JSON.stringify({ ID, Operation: 'OperationTypeApply', Who: `${ID}@lab`, Info: SECRET });
const TAKE = { 'if-none-match': '*' };

suite('records of state locks', ['namespace', ...SWIFT], () => {
  let history: HistoryListener;
  let sidecar: Awaited<ReturnType<typeof startS3Sidecar>>;
  let swiftUrl: string;
  let container: string;
  beforeAll(async () => {
    const swift = await startSwift();
    [history, container] = [await historyListener(), await swift.newContainer()];
    swiftUrl = `http://127.0.0.1:${await freePort()}`;
    const native = ['--swift-listen', swiftUrl, '--swift-upstream', swift.authUrl];
    sidecar = await startS3Sidecar(swift.url, [...native, ...history.args]);
  });

  test.each([
    ['swift', 'lock'],
    ['s3', 'tflock'],
  ])('on %s, each step has its verb, its object and its caller', async (front, suffix) => {
    const newRun = async (actor: string) => {
      const [claim, { s3 }] = [{ 'specgate-actor': actor }, sidecar];
      const swift = front === 'swift' && (await swiftLogin(swiftUrl));
      return (method: string, name: string, body?: string, headers = {}) =>
        swift
          ? swift.send(method, `/${name}`, body, { ...headers, ...claim })
          : s3.raw(method, `/${name}`, body, { ...s3.sign(method, `/${name}`, body, headers), ...claim });
    };
    const [first, second] = [await newRun('ci 411'), await newRun('ci 412')];
    const state = `${container}/${front}.tfstate`;
    const lock = `${state}.${suffix}`;
    await first('PUT', lock, lockBody('one'), TAKE);
    expect((await second('PUT', lock, lockBody('two'), TAKE)).status).toBe(412);
    await first('PUT', lock, lockBody('one'));
    await first('PUT', state, SECRET);
    await first('GET', lock);
    await first('DELETE', lock);

    const records = await history.records({ front }, 5);
    expect(records.map((record) => [record.verb, record.kind, nameOf(record), record.actor, reasonOf(record)])).toEqual(
      [
        ['acquire', 'lock', lock, 'ci 411', 'Applied.'],
        ['acquire', 'lock', lock, 'ci 412', 'Refused: another run holds the state lock.'],
        ['renew', 'lock', lock, 'ci 411', 'Applied.'],
        ['write', 'state', state, 'ci 411', 'Applied.'],
        ['release', 'lock', lock, 'ci 411', 'Applied.'],
      ],
    );
    expect(records[1]).toMatchObject({ outcome: 'conflict', notes: { 'lock.holder': 'one@lab' } });
    const lines = () => sidecar.logs('write').filter((line) => line.front === front);
    await sidecar.until('the log lines', () => lines().length === 5);
    expect(lines().map(({ verb, actor }) => [verb, actor])).toEqual(records.map(({ verb, actor }) => [verb, actor]));
    for (const secret of [SECRET, SWIFT_USERS.tester.key])
      expect(JSON.stringify(records) + sidecar.stderr + sidecar.stdout).not.toContain(secret);
  });
});
