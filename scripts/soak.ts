// Runs the parts named on the command line, or all of them. Each has a process of its own, so that its memory is its own.
import { spawnSync } from 'node:child_process';
import { soakCalls } from './soak/calls.js';
import { soakGeneration } from './soak/generation.js';
import { soakLargeResults, soakLoads } from './soak/loops.js';
import { soakSequences } from './soak/sequences.js';
import { soakServer } from './soak/server.js';

const PARTS = new Map([
  ['calls', soakCalls],
  ['loads', soakLoads],
  ['sync', () => soakLargeResults('sync')],
  ['awaited', () => soakLargeResults('awaited')],
  ['sequences', soakSequences],
  ['generation', soakGeneration],
  ['server', soakServer],
]);

const known = [...PARTS.keys()];
const named = process.argv.slice(2);
const unknown = named.find((name) => !PARTS.has(name));

if (unknown) {
  console.error(`There is no part "${unknown}". Choose from: ${known.join(', ')}.`);
  process.exitCode = 2;
} else if (process.env.SOAK_PART) {
  // A promise that never settles lets the process end early, which must not pass for success.
  process.exitCode = 1;
  PARTS.get(process.env.SOAK_PART)?.().then(() => {
    process.exitCode = 0;
  });
} else {
  for (const name of named.length > 0 ? named : known) {
    const { status, signal } = spawnSync(process.execPath, [...process.execArgv, '--expose-gc', __filename], {
      env: { ...process.env, SOAK_PART: name },
      stdio: 'inherit',
    });
    console.log(`${name}: ${status === 0 ? 'ok' : `FAILED (${signal ?? status})`}`);
    if (status !== 0) process.exitCode = 1;
  }
}
