#!/usr/bin/env node
// The command of the package and of the image. The build makes it CommonJS, which Node starts sooner than a module.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BUNDLE_FILE, CACHE_FILE, compile, execute } from './compile.ts';

const bundle = join(__dirname, BUNDLE_FILE);
const cache = join(__dirname, CACHE_FILE);
// There is no cache for another Node than the one that ran the build.
execute(compile(bundle, readFileSync(bundle), existsSync(cache) ? readFileSync(cache) : undefined), bundle, require);
