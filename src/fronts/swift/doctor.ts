// What `doctor` says about Swift: whether the user's credentials work, and whether this store needs the front.
import { type HttpReply, type HttpRequest, header } from '../../relay/http/message.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { variable } from '../clients.ts';
import type { Finding } from '../front.ts';
import { succeeded } from '../shared/state-lock/store.ts';
import { authPathOf, authRootOf } from './auth-url.ts';
import { isOn } from './clients.ts';
import { objectStores, parseKeystone } from './login.ts';
import type { StorageUrls } from './storage-urls.ts';

const CREDENTIALS = 'OS_USERNAME and OS_PASSWORD, OS_APPLICATION_CREDENTIAL_ID and _SECRET, or OS_TOKEN';

interface SwiftInfo {
  readonly version?: string;
  readonly strict_cors_mode?: boolean;
}

/** It writes nothing. */
export async function diagnose(urls: StorageUrls, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Finding[]> {
  const { endpoint } = urls.authClient.upstream;
  const isTempauth = isOn(env, 'OS_SWAUTH') || /\/(auth|v1\.0)$/.test(authPathOf(endpoint));
  const request = isTempauth ? tempauthLogin(authRootOf(endpoint), env) : keystoneLogin(authRootOf(endpoint), env);
  if (!request) {
    return [{ level: 'warn', text: 'it answers, but there are no credentials to try', fix: `set ${CREDENTIALS}` }];
  }
  const reply = await urls.authClient.fetch(request, { signal });
  if (!succeeded(reply)) {
    const fix = reply.status === 401 ? `check ${CREDENTIALS}, and the project and domain` : "check the auth URL's path";
    return [{ level: 'fail', text: `the login was refused with ${reply.status}`, fix }];
  }
  const storageUrl = header(reply.headers, 'x-storage-url') ?? catalogUrl(reply, variable(env, 'OS_REGION_NAME'));
  if (!storageUrl) {
    const fix = 'set OS_PROJECT_NAME to a project that has Swift, and check OS_REGION_NAME';
    return [{ level: 'fail', text: 'the login worked, but names no object store', fix }];
  }

  const client = urls.clientFor(storageUrl);
  const { pathname } = new URL(storageUrl);
  const token = header(reply.headers, 'x-subject-token') ?? header(reply.headers, 'x-auth-token') ?? '';
  const [account, info] = await Promise.all([
    client.fetch({ method: 'HEAD', target: pathname, headers: ['X-Auth-Token', token] }, { signal }),
    client.fetch({ method: 'GET', target: pathname.replace(/(\/v1(\/.*)?|\/)?$/, '/info'), headers: [] }, { signal }),
  ]);
  return [accountFinding(storageUrl, account), needFinding(info)];
}

function accountFinding(storageUrl: string, reply: HttpReply): Finding {
  if (succeeded(reply)) return { level: 'ok', text: `the credentials open ${storageUrl}` };
  return {
    // A user can have rights in one container and none in the account.
    level: reply.status === 403 ? 'warn' : 'fail',
    text: `the login worked, but ${storageUrl} answered ${reply.status}`,
    fix: "check that this user may read and write the state's container",
  };
}

/** Other stores copy Swift's API and its /info, but not this setting of its proxy. */
function needFinding({ body }: HttpReply): Finding {
  const swift = unlessThrown(() => (JSON.parse(body.toString()) as { swift?: SwiftInfo }).swift);
  if (swift?.strict_cors_mode !== undefined) {
    const text = `Swift ${swift.version} needs this front: its conditional PUT can let two runs take a lock`;
    return { level: 'ok', text };
  }
  return {
    level: 'warn',
    text: 'its /info does not show OpenStack Swift, so whether it needs this front is not known',
    fix: 'keep the front, unless its operator says that conditional writes are atomic there',
  };
}

function catalogUrl(reply: HttpReply, region: string | undefined): string | undefined {
  const endpoint = objectStores(parseKeystone(reply) ?? {}).find(
    (each) => each.interface === 'public' && (!region || each.region === region || each.region_id === region),
  );
  return typeof endpoint?.url === 'string' ? endpoint.url : undefined;
}

function tempauthLogin(root: string, env: NodeJS.ProcessEnv): HttpRequest | undefined {
  const user = variable(env, 'OS_USERNAME');
  const key = variable(env, 'OS_PASSWORD');
  if (!user || !key) return undefined;
  const target = `${root.replace(/\/auth$/, '')}/auth/v1.0`;
  // Node sends one byte for each character of a header.
  const headers = ['X-Auth-User', user, 'X-Auth-Key', key].map((text) => Buffer.from(text).toString('latin1'));
  return { method: 'GET', target, headers };
}

function keystoneLogin(root: string, env: NodeJS.ProcessEnv): HttpRequest | undefined {
  const target = `${root}/v3/auth/tokens`;
  const first = (...names: string[]): string | undefined =>
    names.map((name) => variable(env, `OS_${name}`)).find(Boolean);
  const domain = (owner: string): object => {
    const id = first(`${owner}_DOMAIN_ID`, 'DOMAIN_ID');
    const name = first(`${owner}_DOMAIN_NAME`, 'DOMAIN_NAME');
    return name && !id ? { name } : { id: id ?? first('DEFAULT_DOMAIN') ?? 'default' };
  };
  const named = (owner: string, id: string | undefined, name: string | undefined): object | undefined => {
    if (id) return { id };
    return name ? { name, domain: domain(owner) } : undefined;
  };
  const user = named('USER', first('USER_ID'), first('USERNAME'));
  const project = named('PROJECT', first('PROJECT_ID', 'TENANT_ID'), first('PROJECT_NAME', 'TENANT_NAME'));
  const post = (method: string, proof: object, scope?: object): HttpRequest => {
    const body = Buffer.from(JSON.stringify({ auth: { identity: { methods: [method], [method]: proof }, scope } }));
    return { method: 'POST', target, headers: ['Content-Type', 'application/json'], body };
  };

  const secret = first('APPLICATION_CREDENTIAL_SECRET');
  if (secret) {
    const id = first('APPLICATION_CREDENTIAL_ID');
    const credential = id ? { id } : { name: first('APPLICATION_CREDENTIAL_NAME'), user };
    return post('application_credential', { ...credential, secret });
  }
  const token = first('TOKEN', 'AUTH_TOKEN');
  if (token && project) return post('token', { id: token }, { project });
  if (token) return { method: 'GET', target, headers: ['X-Auth-Token', token, 'X-Subject-Token', token] };
  const password = env.OS_PASSWORD;
  return user && password ? post('password', { user: { ...user, password } }, project && { project }) : undefined;
}
