// A certificate authority in a temporary folder.
import { join } from 'node:path';
import { tempDir } from './basics.ts';
import { must } from './process.ts';
import { program } from './programs.ts';

/** With `intermediate`, `ca` is a certificate that a root has signed, and that root is in no file that a test uses. */
export async function createAuthority({ intermediate = false } = {}) {
  const dir = tempDir();
  const create = async (name: string, subject: string, extra: string[] = []) => {
    const files = { cert: join(dir, `${name}.pem`), key: join(dir, `${name}-key.pem`) };
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'.split(' ');
    await must(program('openssl'), [...request, '-subj', subject, '-out', files.cert, '-keyout', files.key, ...extra]);
    return files;
  };
  const top = intermediate && (await create('top', '/CN=top'));
  const root = await create('ca', '/CN=lab', top ? ['-CA', top.cert, '-CAkey', top.key] : []);
  let count = 0;
  return {
    ca: root.cert,
    /** The paths of a certificate that is good for a client, and for a server with these names. */
    issue(subject: string, names = 'IP:127.0.0.1,DNS:localhost') {
      const extensions = ['basicConstraints=CA:FALSE', `subjectAltName=${names}`];
      const signed = ['-CA', root.cert, '-CAkey', root.key, ...extensions.flatMap((text) => ['-addext', text])];
      return create(`leaf-${++count}`, subject, signed);
    },
  };
}
