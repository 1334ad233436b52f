import { defineConfig } from 'vitest/config';

// Tests load the compiled package through Node itself, so they see what ships.
const shared = { server: { deps: { external: [/\/dist\//] } }, pool: 'forks' } as const;
// The tests' processes are started with this. scripts/test-arm64.ts gives an emulated Node.
process.execPath = process.env.TEST_NODE ?? process.execPath;
const minutes = 60_000;

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...shared,
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/real/**', 'test/fake-cuda/**'],
          testTimeout: 2 * minutes,
          hookTimeout: 2 * minutes,
        },
      },
      {
        test: {
          ...shared,
          name: 'cuda',
          include: ['test/gpu/*.test.ts'],
          env: { TEST_DEVICE: 'cuda' },
          testTimeout: 2 * minutes,
        },
      },
      {
        test: {
          ...shared,
          name: 'fake-cuda',
          include: ['test/fake-cuda/*.test.ts', 'test/gpu/*.test.ts'],
          env: { TEST_DEVICE: 'cuda', FAKE_CUDA_DEVICES: '2' },
          globalSetup: 'test/fake-cuda/setup.ts',
          testTimeout: 5 * minutes,
        },
      },
      {
        test: {
          ...shared,
          name: 'fuzz',
          include: ['test/fuzz/*.test.ts'],
          env: { FUZZ_RUNS: '100000' },
          testTimeout: 30 * minutes,
        },
      },
      {
        test: {
          ...shared,
          name: 'real',
          include: ['test/real/**/*.test.ts'],
          fileParallelism: false,
          testTimeout: 30 * minutes,
          hookTimeout: 60 * minutes,
        },
      },
    ],
  },
});
