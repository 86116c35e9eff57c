// Every property test runs from one seed, so that a failure comes back. SEED and RUNS explore further.
import fc from 'fast-check';

export const SEEDED = { seed: Number(process.env.SEED ?? 20_161_379), numRuns: Number(process.env.RUNS ?? 300) };

export const holds = (property) => fc.assert(property, SEEDED);
