// What `check` and `profile` do on a device.
import { expect } from 'vitest';
import { cli } from '../cli/cli.js';
import { modelPath } from '../helpers/index.js';
import { computing, device, opLibraries } from './device.js';

const onDevice = (command: string, name: string) =>
  cli([
    command,
    modelPath(`own/${name}.pt2`),
    '--json',
    '--device',
    device,
    ...opLibraries.flatMap((each) => ['--op-library', each]),
  ]);

computing.each(['ranker', 'baskets', 'total', 'oddities'])("%s gives Python's stored answers", async (name) => {
  const { code, stdout, stderr } = await onDevice('check', name);
  expect(code, stdout + stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ passed: true, device });
});

computing('a profile is by module there too', async () => {
  const { stdout, stderr } = await onDevice('profile', 'ranker');
  expect(stdout, stderr).toContain('"towers.1"');
});
