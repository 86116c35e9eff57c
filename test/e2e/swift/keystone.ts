// A real Keystone on SQLite, with a Swift proxy that trusts it. It is slow to fetch and to start, so CI goes without.
import { mkdirSync, writeFileSync } from 'node:fs';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { api, freePort, must, program, pythonEnv, start, startSwift, tempDir } from '../../lab/index.ts';

const PASSWORD = 'keystone-password';
const SERVE = `
import os, sys, socketserver, wsgiref.simple_server as wsgi
port = int(sys.argv.pop())
from keystone.server.wsgi import initialize_public_application
class Server(socketserver.ThreadingMixIn, wsgi.WSGIServer): pass
wsgi.make_server('127.0.0.1', port, initialize_public_application(), Server).serve_forever()`;

export async function startKeystoneAndSwift() {
  const dir = tempDir();
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const keys = join(dir, 'keys');
  mkdirSync(keys, { mode: 0o700 });
  writeFileSync(join(keys, '0'), `${randomBytes(32).toString('base64url')}=`);
  const config = join(dir, 'keystone.conf');
  writeFileSync(
    config,
    `[database]\nconnection = sqlite:///${dir}/keystone.db\n[identity]\npassword_hash_rounds = 4\n` +
      ['fernet_tokens', 'fernet_receipts', 'credential']
        .map((name) => `[${name}]\nkey_repository = ${keys}\n`)
        .join(''),
  );
  const env = { ...pythonEnv(program('swift'), program('keystone')), OS_KEYSTONE_CONFIG_FILES: config };
  const starting = startSwift({ env });
  const manage = (...args: string[]) =>
    must('/usr/bin/python3', ['-c', 'from keystone.cmd.manage import main; main()', '--config-file', config, ...args], {
      env,
    });
  await manage('db_sync');
  await manage(
    'bootstrap',
    `--bootstrap-password=${PASSWORD}`,
    `--bootstrap-public-url=${url}/v3`,
    '--bootstrap-region-id=lab',
  );
  const server = start('/usr/bin/python3', ['-c', SERVE, `${port}`], { env, name: 'keystone' });

  const swift = await starting;
  const sections = `
[filter:authtoken]
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
auth_type = password
auth_url = ${url}/v3
www_authenticate_uri = ${url}/v3
interface = public
username = admin
password = ${PASSWORD}
project_name = admin
user_domain_id = default
project_domain_id = default
delay_auth_decision = true
[filter:keystoneauth]
use = egg:swift#keystoneauth
operator_roles = admin`;
  const proxy = await swift.startProxy({ auth: { filters: 'authtoken keystoneauth', sections } });
  await server.until('Keystone to answer', () => api(url).get('/v3'), 300_000);

  const admin = { name: 'admin', domain: { id: 'default' } };
  const identity = { methods: ['password'], password: { user: { ...admin, password: PASSWORD } } };
  const login = await api(url).post('/v3/auth/tokens', { auth: { identity, scope: { project: admin } } });
  const token = String(login.headers['x-subject-token']);
  async function create(path: string, kind: string, fields: object) {
    const reply = await api(url, { 'X-Auth-Token': token }).post(`/v3/${path}`, { [kind]: fields });
    if (reply.status !== 201) throw new Error(`Keystone made no ${kind}: ${reply.text}\n${server.tail()}`);
    return reply.json[kind];
  }
  const service = await create('services', 'service', { type: 'object-store', name: 'swift' });
  const storageUrl = `${proxy}/v1/AUTH_$(project_id)s`;
  await create('endpoints', 'endpoint', {
    service_id: service.id,
    interface: 'public',
    url: storageUrl,
    region_id: 'lab',
  });
  const credentials = `users/${login.json.token.user.id}/application_credentials`;
  const credential = await create(credentials, 'application_credential', { name: 'terraform' });

  const project = { OS_PROJECT_NAME: 'admin', OS_PROJECT_DOMAIN_ID: 'default' };
  return {
    url,
    /** The variables for each way to log in. */
    logins: {
      password: { ...project, OS_USERNAME: 'admin', OS_PASSWORD: PASSWORD, OS_USER_DOMAIN_ID: 'default' },
      token: { OS_AUTH_TOKEN: token },
      'token and project': { OS_AUTH_TOKEN: token, OS_PROJECT_ID: login.json.token.project.id },
      'application credential': {
        OS_APPLICATION_CREDENTIAL_ID: credential.id,
        OS_APPLICATION_CREDENTIAL_SECRET: credential.secret,
      },
    },
  };
}
