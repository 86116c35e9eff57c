// The S3 keys that the sidecar holds. They come from variables and files alone, never from a program or a service.
import { access, constants } from 'node:fs/promises';
import { devNull } from 'node:os';
import { parseKnownFiles } from '@smithy/core/config';
import { UsageError } from '../../settings/setting.ts';
import { variable } from '../clients.ts';

/** Keys are rotated, so the files are read again when the last reading is this old. */
const REREAD_MS = 1_000;

export interface Key {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  /** Only `doctor` uses these two. A caller's requests bring their own. */
  readonly sessionToken?: string;
  readonly region?: string;
  /** The profile that holds it. Absent for the key in the environment. */
  readonly profile?: string;
}

export interface KeySource {
  /** A credentials file. Without one, the keys are those that an AWS SDK would find. */
  readonly file?: string;
  readonly env: NodeJS.ProcessEnv;
}

/** Resolves to the function that gives the current keys. Throws a UsageError if there is no key. */
export async function loadKeys(source: KeySource): Promise<() => Promise<readonly Key[]>> {
  const { file } = source;
  if (file !== undefined) {
    // The SDK takes a file that it cannot read for an empty one.
    await access(file, constants.R_OK).catch((error: Error) => {
      throw new UsageError(`--s3-credentials-file cannot be used: ${error.message}`);
    });
  }
  const found = await readKeys(source);
  const half = found.find(({ accessKeyId, secretAccessKey }) => !accessKeyId !== !secretAccessKey);
  if (file !== undefined && half) {
    const missing = half.accessKeyId ? 'aws_secret_access_key' : 'aws_access_key_id';
    throw new UsageError(
      `--s3-credentials-file cannot be used: profile ${JSON.stringify(half.profile)} has no ${missing}`,
    );
  }
  const keys = complete(found);
  if (keys.length > 0) return rereading(source, keys);
  throw new UsageError(
    file === undefined
      ? 'the s3 front needs the key that its callers use. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, put the key in ~/.aws/credentials, or give --s3-credentials-file'
      : '--s3-credentials-file cannot be used: it needs a [profile] line, followed by aws_access_key_id = ... and aws_secret_access_key = ...',
  );
}

function rereading(source: KeySource, first: readonly Key[]): () => Promise<readonly Key[]> {
  let current = Promise.resolve(first);
  let readAt = performance.now();
  return () => {
    if (performance.now() - readAt > REREAD_MS) {
      readAt = performance.now();
      const last = current;
      // A file with no key is being replaced, so the last good keys stay.
      current = readKeys(source)
        .then(complete)
        .then((keys) => (keys.length > 0 ? keys : last));
    }
    return current;
  };
}

/** Every profile counts, because a backend block can name any of them. A key serves only those who prove it. */
async function readKeys({ file, env }: KeySource): Promise<Partial<Key>[]> {
  const files = file === undefined ? {} : { filepath: file, configFilepath: devNull };
  const profiles = await parseKnownFiles({ ...files, ignoreCache: true });
  const keys: Partial<Key>[] = Object.entries(profiles).map(([profile, values]) => ({
    accessKeyId: setting(values, 'aws_access_key_id'),
    secretAccessKey: setting(values, 'aws_secret_access_key'),
    sessionToken: setting(values, 'aws_session_token'),
    region: setting(values, 'region'),
    profile,
  }));
  if (file === undefined) {
    keys.unshift({
      accessKeyId: variable(env, 'AWS_ACCESS_KEY_ID') ?? variable(env, 'AWS_ACCESS_KEY'),
      secretAccessKey: variable(env, 'AWS_SECRET_ACCESS_KEY') ?? variable(env, 'AWS_SECRET_KEY'),
      sessionToken: variable(env, 'AWS_SESSION_TOKEN'),
    });
  }
  return keys;
}

function complete(keys: readonly Partial<Key>[]): Key[] {
  return keys.filter((key): key is Key => Boolean(key.accessKeyId && key.secretAccessKey));
}

/** Go's SDK, which Terraform uses, takes a name in any case and drops the quotes around a value. JavaScript's does not. */
function setting(values: Record<string, string | undefined>, name: string): string | undefined {
  const value = Object.entries(values).findLast(([spelled]) => spelled.toLowerCase() === name)?.[1];
  return value?.replace(/^(["'])(.*)\1$/, '$2');
}
