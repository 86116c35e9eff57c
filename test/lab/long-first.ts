// Vitest starts the largest files first. A small file that runs for minutes would come last, with nothing beside it.
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const LONG = /robustness\/(deploys\/deploys|kills\/kills|faults|locks)\.test|limits\/limits\.test|demo\.test/;

export class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const sorted = await super.sort(files);
    const long = sorted.filter(({ moduleId }) => LONG.test(moduleId));
    const rest = sorted.filter((file) => !long.includes(file));
    // Each of them keeps a core busy, so others go in between.
    long.forEach((file, i) => rest.splice(i * 6, 0, file));
    return rest;
  }
}
