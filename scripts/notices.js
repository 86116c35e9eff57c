// The licence notices of the libraries in a bundle.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** `inputs` are the paths of the bundled files. Libraries that have the same notice share one copy of it. */
export function notices(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const libraries = new Map();
  for (const folder of folders) {
    const { name, version } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').replaceAll('\r', '').trim());
    const text = texts.join('\n\n') || fileHeaders(inputs.filter((path) => path.startsWith(`${folder}/`)));
    if (!text) throw new Error(`${name} has no licence notice, so it cannot be bundled`);
    libraries.set(text, [...(libraries.get(text) ?? []), `${name} ${version}`]);
  }
  const sections = [...libraries].map(([text, names]) => `${names.map((name) => `== ${name}`).join('\n')}\n\n${text}`);
  return ['The licences of the libraries in this bundle', ...sections].join('\n\n');
}

/** For a library that has no licence file, and states its terms at the top of each source file. */
function fileHeaders(paths) {
  const headers = paths.flatMap((path) => /^\/\/ Copyright.*\n(?:\/\/.*\n)*/.exec(readFileSync(path, 'utf8')) ?? []);
  return [...new Set(headers)].join('\n').replaceAll(/^\/\/ ?/gm, '');
}
