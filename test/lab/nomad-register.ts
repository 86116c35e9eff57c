// Many jobs from one command. The nomad CLI would take a process for each.
import { jobFile } from './nomad-files.ts';

const SCRIPT = `
for (const Job of JSON.parse(fs.readFileSync(process.argv[1], 'utf8'))) {
  const reply = await fetch(new URL('/v1/jobs', process.env.NOMAD_ADDR), { method: 'PUT', body: JSON.stringify({ Job }) });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
}`;

/** A command that registers the jobs one after another at $NOMAD_ADDR. */
export function registerAll(jobs: object[]) {
  return [process.execPath, '-e', `(async () => {${SCRIPT}})()`, jobFile(JSON.stringify(jobs), 'jobs.json')];
}
