// Compiles the bundle with V8's code cache. Node's own loader takes no cache before version 22, and never a prepared one.
import { dirname } from 'node:path';
import { Script } from 'node:vm';

export const BUNDLE_FILE = 'bundle.js';
/** A cache is good for one build of V8 only. */
export const CACHE_FILE = `node-${process.version}-${process.platform}-${process.arch}.cache`;

/** V8 compiles from the source whatever the cache lacks, and all of it if the process has other V8 flags. */
export function compile(filename: string, source: Buffer, cachedData?: Buffer): Script {
  // The build checks that the code is ASCII, so it needs no decoding and stays outside the heap.
  return new Script(source.toString('latin1'), { filename, cachedData });
}

/** The bundle is one function expression. */
export function execute(script: Script, filename: string, require: NodeJS.Require): void {
  script.runInThisContext()(require, filename, dirname(filename));
}
