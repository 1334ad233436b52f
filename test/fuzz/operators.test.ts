// No call of an operator may end the process. One may run for very long, as in Python, and is then given up.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { OPERATOR_NAMES } from '../../dist/ops/names.js';
import { temporaryFolder } from '../helpers/index.js';

const calls = Math.ceil(Number(process.env.FUZZ_RUNS ?? 1000) / 100);

test('hostile arguments give a result or a TorchError', async () => {
  const log = join(temporaryFolder(), 'latest');
  let givenUp = 0;
  for (let names = OPERATOR_NAMES; names.length > 0; givenUp++) {
    writeFileSync(log, '');
    const args = [join(__dirname, 'hostile-operands.cjs'), process.env.FUZZ_SEED ?? '1', String(calls), log, ...names];
    const child = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'inherit'] });
    const watchdog = setInterval(() => {
      const { size, mtimeMs } = statSync(log);
      if (size > 0 && Date.now() - mtimeMs > 2000) child.kill('SIGKILL');
    }, 200);
    const [code, signal] = await once(child, 'exit');
    clearInterval(watchdog);
    const latest = readFileSync(log, 'utf8').trim();
    expect(signal === 'SIGKILL' || code === 0, `${signal ?? code} in ${latest}`).toBe(true);
    names = code === 0 ? [] : names.slice(names.indexOf(latest.split(' ')[0]) + 1);
  }
  expect(givenUp).toBeLessThan(40);
});
