import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runtime } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers, temporaryFolder } from '../../helpers/index.js';
import { open } from './support.js';

test.runIf(process.platform === 'linux')("a library's operator runs, and its write is seen", async () => {
  await expectError(open('plain', {}, 'library'), {
    code: 'ERR_TORCH_OPERATOR',
    message: /acme::negate_.*opLibraries/,
  });
  const library = join(temporaryFolder(), 'acme.so');
  const link = ['-Wl,--no-as-needed', `-L${runtime().path}/lib`, '-ltorch_cpu'];
  execFileSync('cc', ['-shared', '-fPIC', join(__dirname, 'library.c'), ...link, '-o', library]);
  for (const [name, { calls }] of Object.entries<{ calls }>(readAnswers('exported/library'))) {
    const model = await open(name, { opLibraries: [library] }, 'library');
    for (const { args, result } of calls) expectClose(await model.forward(...args), result);
    expect(model.stateful).toBe(false);
  }
});
