// Follows docs/guide.md in a new project, with the packages that the README says how to make.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { python } from '../../scripts/python.js';
import { freePorts } from '../../scripts/serving.js';
import { expectClose, root, temporaryFolder } from '../helpers/index.js';
import { succeed, userEnvironment } from '../install/consumer.js';
import { start, writeFiles } from '../install/machine.js';

test("each step of the guide works, and gives Python's score", async () => {
  const [ownPort, servedPort] = (await freePorts(2)).map(String);
  const guide = readFileSync(join(root, 'docs', 'guide.md'), 'utf8')
    .replaceAll('3000', ownPort)
    .replace('serve ranker.pt2', `$& --port ${servedPort}`)
    .replaceAll('localhost:8000', `localhost:${servedPort}`);
  const blocks = [...guide.matchAll(/^```\w+\n([\s\S]*?)^```$/gm)].map(([, source]) => source.trim());
  const [installing, building, exporting, trying, service, askingService, askingServer, ...others] = blocks;
  expect(others).toEqual([]);

  const cwd = writeFiles(temporaryFolder(), { 'package.json': '{}' });
  const options = {
    cwd,
    env: userEnvironment({ PATH: `${dirname(python('cpu'))}:${process.env.PATH}`, XDG_CACHE_HOME: temporaryFolder() }),
  };
  const shell = (commands: string) => succeed('sh', ['-ec', commands], options);
  /** The first line starts a server, and the second asks it. */
  async function ask(block: string) {
    const [serving, asking] = block.split('\n');
    const { child, ended } = start('sh', ['-c', serving], { ...options, detached: true });
    onTestFinished(async () => {
      process.kill(-child.pid);
      await ended;
    });
    return JSON.parse(await vi.waitFor(() => shell(`${asking} --fail`), { timeout: 60_000, interval: 200 }));
  }

  await succeed('npm', ['run', 'packages'], { cwd: root });
  cpSync(join(root, 'packages'), cwd, { recursive: true });
  await shell(installing);

  writeFileSync(join(cwd, 'ranker.py'), building);
  await shell(exporting);
  const scoring = `from ranker import build, torch
print(build()[0]({"user": torch.tensor([7]), "dense": torch.tensor([[0.5, 1, 2]])})["score"].item())`;
  const score = Number(await succeed(python('cpu'), ['-c', scoring], options));
  const printed = await shell(trying);
  expect(printed).toContain('forward(features: Dict[str, Tensor])');
  expectClose(JSON.parse(printed.trim().split('\n').at(-1)), { score: [[score]] });

  writeFileSync(join(cwd, 'server.mjs'), service);
  expectClose(await ask(askingService), { score });
  const refusal = await fetch(`http://localhost:${ownPort}`, { method: 'POST', body: '{"user": 7, "dense": [1]}' });
  expect([refusal.status, await refusal.text()]).toEqual([400, expect.stringContaining('features.dense')]);

  expectClose((await ask(askingServer)).score, score);
});
