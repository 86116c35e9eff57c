// The lab: real upstreams, the built sidecar, and what it takes to drive them. docs/testing.md has a tour.
// Test files also import suite.ts, which is apart because it loads vitest and the demo and the bench do not.
export * from './basics.ts';
export * from './cleanup.ts';
export * from './clock.ts';
export * from './cluster.ts';
export * from './collector.ts';
export * from './dockerd.ts';
export * from './etcd-ctl.ts';
export * from './etcd-replace.ts';
export * from './etcd.ts';
export * from './grpc.ts';
export * from './http.ts';
export * from './lan.ts';
export * from './needs.ts';
export * from './nomad-jobs.ts';
export * from './nomad.ts';
export * from './process.ts';
export { type Program, program, ROOT } from './programs.ts';
export * from './recipes.ts';
export * from './registry.ts';
export * from './sidecar.ts';
export * from './stack.ts';
export * from './swarm.ts';
export * from './swarmkit-scripted.ts';
export * from './swarmkit.ts';
export * from './tap.ts';
export * from './usage.ts';
export * from './wire.ts';
