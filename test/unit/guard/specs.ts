// Random service specs as a flat table of cells, so that properties can be stated without the code under test.
import fc from 'fast-check';

const CONTAINER = ['TaskTemplate', 'ContainerSpec'];
const at = (spec, path) => path.reduce((parent, name) => parent[name], spec);

const entry = (path, key) => ({
  put: (spec, value) => (at(spec, path)[key] = `v${value}`),
  get: (spec) => at(spec, path)[key]?.slice(1),
});
const element = (path, make, read) => ({
  put: (spec, value) => at(spec, path).push(make(value)),
  get: (spec) => at(spec, path).map(read).find(Boolean),
});
const variable = (name) =>
  element(
    [...CONTAINER, 'Env'],
    (value) => `${name}=${value}`,
    (item) => item.startsWith(`${name}=`) && item.split('=')[1],
  );
const mount = (Target) =>
  element(
    [...CONTAINER, 'Mounts'],
    (Source) => ({ Target, Source }),
    (item) => item.Target === Target && item.Source,
  );

const CELLS = {
  'Labels.a': entry(['Labels'], 'a'),
  'Labels.A': entry(['Labels'], 'A'),
  'TaskTemplate.ContainerSpec.User': entry(CONTAINER, 'User'),
  'TaskTemplate.ContainerSpec.Dir': entry(CONTAINER, 'Dir'),
  'TaskTemplate.ContainerSpec.Env.X': variable('X'),
  'TaskTemplate.ContainerSpec.Env.Y': variable('Y'),
  'TaskTemplate.ContainerSpec.Env.Z': variable('Z'),
  'mount /a': mount('/a'),
  'mount /b': mount('/b'),
  'UpdateConfig.Order': entry(['UpdateConfig'], 'Order'),
};
export const NAMES = Object.keys(CELLS);

export function toSpec(cells, { reversed = false } = {}): any {
  const spec = { Name: 'web', Labels: {}, TaskTemplate: { ContainerSpec: { Env: [], Mounts: [] } }, UpdateConfig: {} };
  for (const name of reversed ? NAMES.toReversed() : NAMES) if (cells[name]) CELLS[name].put(spec, cells[name]);
  return spec;
}

export const toCells = (spec) => Object.fromEntries(NAMES.map((name) => [name, CELLS[name].get(spec)]));

const value = fc.constantFrom('1', '2', '3', undefined);
export const cells = fc.record(Object.fromEntries(NAMES.map((name) => [name, value])));
export const edits = fc
  .array(fc.tuple(fc.constantFrom(...NAMES), value), { minLength: 1, maxLength: 4 })
  .map(Object.fromEntries);
export const changed = (before, after) => NAMES.filter((name) => before[name] !== after[name]);
