// The main script of the single executable, which holds the bundle and its cache as assets.
import { getRawAsset } from 'node:sea';
import { BUNDLE_FILE, CACHE_FILE, compile, execute } from './compile.ts';

const asset = (name: string): Buffer => Buffer.from(getRawAsset(name) as ArrayBuffer);

execute(compile(BUNDLE_FILE, asset(BUNDLE_FILE), asset(CACHE_FILE)), process.execPath, require);
