// Loaded into a build with --import: prints the name of each variable that the program looks up.
import { writeSync } from 'node:fs';

process.env = new Proxy(process.env, {
  get(env, name) {
    if (typeof name === 'string') writeSync(1, `\nlooked up ${name}\n`);
    return env[name];
  },
});
