// Writes the fixtures of a release, from its build: tsx test/lab/enter.ts tsx test/e2e/compatibility/capture.ts MAIN_JS
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { cleanUp, specgate, startNomad } from '../../lab/index.ts';
import { richJob } from '../../lab/nomad-files.ts';
import { exitCodes, flags, traffic, variables } from './names.ts';
import { registerShared, variablesUnder } from './nomad-data.ts';

const main = resolve(process.argv[2]);

async function nomadData() {
  const [nomad, job] = [await startNomad(), richJob('web')];
  let lock: object;
  const requests = await registerShared(nomad, job, async () => ([lock] = await variablesUnder(nomad, 'locks')), main);
  const { url, body } = requests.find((request) => request.url.includes('lock-acquire'));
  const [note] = await variablesUnder(nomad, 'notes');
  return { job, note, lock, acquire: { url, body: JSON.parse(body) } };
}

try {
  const folder = new URL(`${(await specgate(['--version'], { main })).stdout.trim()}/`, import.meta.url);
  const fixtures = {
    flags: await flags(main),
    names: { variables: await variables(main), exitCodes: await exitCodes(main), ...(await traffic(main)) },
    nomad: await nomadData(),
  };
  mkdirSync(folder, { recursive: true });
  for (const [name, value] of Object.entries(fixtures)) {
    writeFileSync(new URL(`${name}.json`, folder), `${JSON.stringify(value, null, 2)}\n`);
  }
} finally {
  await cleanUp();
}
