// Who is running this command, as others should see it: the CI job, or else user@host.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { hostname, userInfo } from 'node:os';
import { MAX_ACTOR_LENGTH } from '../telemetry/caller.ts';
import { unlessThrown } from '../unless-thrown.ts';
import { printable } from './terminal.ts';

/** The value of `--actor`. */
export function actorName(text: string): string {
  const name = printable(text).trim();
  if (name === '' || name.length > MAX_ACTOR_LENGTH)
    throw new Error(`type a name of 1 to ${MAX_ACTOR_LENGTH} characters`);
  return name;
}

export function defaultActor(env: NodeJS.ProcessEnv): string {
  if (env.GITHUB_RUN_ID) return `${env.GITHUB_REPOSITORY ?? 'ci'} run ${env.GITHUB_RUN_ID}`;
  if (env.CI_JOB_ID) return `${env.CI_PROJECT_PATH ?? 'ci'} job ${env.CI_JOB_ID}`;
  if (env.BUILDKITE_BUILD_NUMBER) return `${env.BUILDKITE_PIPELINE_SLUG ?? 'ci'} build ${env.BUILDKITE_BUILD_NUMBER}`;
  if (env.CIRCLE_BUILD_NUM) return `${env.CIRCLE_PROJECT_REPONAME ?? 'ci'} job ${env.CIRCLE_BUILD_NUM}`;
  if (env.CI_PIPELINE_NUMBER) return `${env.CI_REPO ?? 'ci'} pipeline ${env.CI_PIPELINE_NUMBER}`;
  if (env.JOB_NAME && env.BUILD_NUMBER) return `${env.JOB_NAME} build ${env.BUILD_NUMBER}`;
  // A container may run under an id that /etc/passwd does not list.
  const user = unlessThrown(() => userInfo().username) ?? `uid ${process.getuid?.()}`;
  return `${user}@${hostname()}`;
}

const COMMIT_VARIABLES = [
  'GITHUB_SHA',
  'CI_COMMIT_SHA',
  'GIT_COMMIT',
  'BUILDKITE_COMMIT',
  'CIRCLE_SHA1',
  'BITBUCKET_COMMIT',
  'BUILD_SOURCEVERSION',
  'DRONE_COMMIT_SHA',
];
const GIT_MS = 2_000;

/** The commit that is being deployed, by the CI's variables or else by git. */
export async function commitOf(env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const isCommit = (text: string | undefined): boolean => /^[\da-f]{7,64}$/i.test(text ?? '');
  const named = COMMIT_VARIABLES.map((name) => env[name]).find(isCommit);
  if (named) return named;
  const git = await promisify(execFile)('git', ['rev-parse', 'HEAD'], { env, timeout: GIT_MS }).catch(() => undefined);
  return [git?.stdout.trim()].find(isCommit);
}
