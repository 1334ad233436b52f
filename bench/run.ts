// Runs the suites named on the command line, or all that need no GPU, each in a process of its own.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { basename, join } from 'node:path';
import { runtime } from '../dist/index.js';

const folder = join(__dirname, 'suites');
const known = readdirSync(folder).map((file) => basename(file, '.ts'));
const named = process.argv.slice(2);
const unknown = named.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no suite "${unknown}". Choose from: ${known.join(', ')}.`);
  process.exit(2);
}

console.log(
  `${cpus()[0]?.model}, ${availableParallelism()} cores; Node ${process.version}; LibTorch ${runtime().libtorch}`,
);
for (const name of named.length > 0 ? named : known.filter((each) => each !== 'gpu')) {
  console.log(`\n## ${name}\n`);
  const { status } = spawnSync(process.execPath, [...process.execArgv, join(folder, `${name}.ts`)], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exitCode = 1;
}
