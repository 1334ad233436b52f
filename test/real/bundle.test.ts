// The GPU bundle's rehearsal. It is also the one build against the oldest LibTorch that is supported.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { python } from '../../scripts/python.js';
import { root, temporaryFolder } from '../helpers/index.js';
import { succeed, userEnvironment } from '../install/consumer.js';

test.runIf(process.platform === 'linux' && process.arch === 'x64')(
  'the GPU bundle builds against the oldest PyTorch, and runs on the stand-in',
  async () => {
    const cwd = temporaryFolder();
    await succeed('npx', ['tsx', 'scripts/gpu-bundle.ts'], { cwd: root });
    await succeed('tar', ['xf', join(root, '.cache', 'gpu-bundle.tar.xz')], { cwd });
    const env = userEnvironment({ PYTHON: python('oldest'), TEST_DEVICE: 'privateuseone', NO_COLOR: '1' });
    const output = await succeed(join(cwd, 'gpu-bundle', 'run'), [], { cwd, env });
    expect(output).toMatch(/Tests +\d+ passed.*mlp, batch 64/s);
  },
);
