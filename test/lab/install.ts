// Unpacks the named programs into .lab/. Nothing is installed on the machine. enter.ts runs this under a file lock.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { BIN, find, LAB, onPath, PROGRAMS, type Program, type Source } from './programs.ts';

const DEBIAN_KEYS = '/usr/share/keyrings/debian-archive-keyring.gpg';

const exec = (command: string, args: string[], cwd?: string) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe', env: { ...process.env, LC_ALL: 'C' } });

function download(name: string, folder: string, parts: string[]) {
  const plan = exec('apt-get', ['install', '--simulate', '--no-install-recommends', name]);
  const libraries = [...plan.matchAll(/^Inst ((?:lib|python3-)\S+) \(/gm)].map((match) => match[1]);
  exec('apt-get', ['download', name, ...parts, ...libraries], folder);
}

/** apt gets sources and lists of its own, so the machine's stay as they are. */
function downloadFromRelease(name: string, folder: string, release: string) {
  const state = join(LAB, 'apt', release);
  const sources = join(state, 'sources.list');
  const settings = { 'Etc::SourceList': sources, 'Etc::SourceParts': '-', 'State::Lists': state, Cache: state };
  const own = Object.entries(settings).flatMap(([key, value]) => ['-o', `Dir::${key}=${value}`]);
  mkdirSync(join(state, 'partial'), { recursive: true });
  writeFileSync(sources, `deb [signed-by=${DEBIAN_KEYS}] http://deb.debian.org/debian ${release} main\n`);
  exec('apt-get', [...own, '-o', 'APT::Get::List-Cleanup=false', 'update']);
  exec('apt-get', [...own, 'download', name], folder);
}

function downloadFromOwnRelease(name: string, folder: string, parts: string[]) {
  try {
    download(name, folder, parts);
  } catch {
    // A new machine has no package lists, and old lists name files that are gone.
    exec('apt-get', ['update']);
    download(name, folder, parts);
  }
}

function fromDebian({ debian, release, parts = [] }: Source, folder: string) {
  mkdirSync(folder, { recursive: true });
  if (release) downloadFromRelease(debian, folder, release);
  else downloadFromOwnRelease(debian, folder, parts);
  for (const deb of readdirSync(folder)) {
    exec('dpkg', ['-x', deb, '.'], folder);
    rmSync(join(folder, deb));
  }
}

function fromConda(spec: string, folder: string) {
  exec('micromamba', ['create', '--yes', '--prefix', folder, '--override-channels', '--channel', 'conda-forge', spec]);
}

function install(name: Program) {
  const source: Source = PROGRAMS[name];
  const { debian, release, conda, file } = source;
  const folder = join(LAB, release ?? (debian ? 'debian' : 'conda'), (debian ?? conda).replace('=', '-'));
  // The suites that need the program say what is missing.
  if (!onPath(debian ? 'apt-get' : 'micromamba')) return;
  const complete = join(folder, '.complete');
  if (!existsSync(complete)) {
    console.error(`lab: fetching ${debian ?? conda} from ${debian ? 'Debian' : 'conda-forge'}`);
    rmSync(folder, { recursive: true, force: true });
    if (debian) fromDebian(source, folder);
    else fromConda(conda, folder);
    writeFileSync(complete, '');
  }

  // Releases and distributions move programs between bin, sbin and usr.
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const tail = `${basename(dirname(file)).replace('sbin', 'bin')}/${basename(file)}`;
  const path = files.includes(file) ? file : files.find((each) => each.endsWith(tail));
  if (!path) throw new Error(`the package has no ${file}`);
  // Relative to the script, so that the clone can be moved.
  const quote = (each: string) => `"\${0%/*}/${relative(BIN, join(folder, each))}"`;
  const libraries =
    debian && /^(bin|chromium)\//.test(tail)
      ? files.filter((each) => /^(usr\/)?lib\/[^/]+-linux-gnu(\/systemd|\/pulseaudio)?$/.test(each))
      : [];
  const prefix = libraries.length > 0 ? `LD_LIBRARY_PATH=${libraries.map(quote).join(':')} ` : '';

  const draft = join(BIN, `.${name}`);
  rmSync(draft, { force: true });
  if (prefix) writeFileSync(draft, `#!/bin/sh\n${prefix}exec ${quote(path)} "$@"\n`, { mode: 0o755 });
  else exec('ln', ['-sr', join(folder, path), draft]);
  renameSync(draft, join(BIN, name));
}

mkdirSync(BIN, { recursive: true });
for (const name of process.argv.slice(2) as Program[]) {
  try {
    if (!find(name)) install(name);
  } catch (error) {
    console.error(`lab: could not fetch ${name}: ${error.message.trim()}`);
  }
}
