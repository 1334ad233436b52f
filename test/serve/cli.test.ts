import { expect, onTestFinished, test, vi } from 'vitest';
import { spawnServer } from '../../scripts/serving.js';
import { clientOf, expectRefusal, file, floats, outputsOf, turns, writeTree } from './support.js';

async function run(args, env = {}) {
  const server = await spawnServer(args, env);
  onTestFinished(() => void server.child.kill('SIGKILL'));
  return { ...clientOf(server.url), ...server };
}

test('serves files by their stems on the loopback, and SIGTERM lets queued requests finish', async () => {
  const server = await run([file('echo'), file('busy'), '--device', 'cpu', '--max-delay-ms', '1500']);
  expect(server.url).toMatch('http://127.0.0.1:');
  const replies = Promise.all([server.infer('echo', [floats('x', 2)]), server.infer('busy', turns(3))]);
  const queued = (model) => server.metric(`queued_requests{model="${model}"`);
  await vi.waitFor(async () => expect([await queued('echo'), await queued('busy')]).toEqual([1, 1]), {
    timeout: 20_000,
    interval: 5,
  });
  expect(await server.stop()).toBe(0);
  expect((await replies).map((reply) => outputsOf(reply)[0].data)).toEqual([[2], [3]]);
});

test('SIGHUP loads a new version, and the token comes from the environment', async () => {
  const folder = writeTree({ 'm/1/model.pt': { model: 'echo' } });
  const server = await run([folder], { LIBTORCH_NODE_TOKEN: 'sesame' });
  expectRefusal(await server.send('/v2'), 401);
  writeTree({ 'm/2/model.pt': { model: 'echo' } }, folder);
  server.child.kill('SIGHUP');
  await vi.waitFor(async () => expect((await server.send('/v2/models/m/versions/2/ready')).status).toBe(200), 20_000);
});

test.each([
  [[file('absent')], /exited with 1: .*absent\.pt/],
  [[file('echo'), '--poll', 'often'], /exited with [12]: .*--poll/],
  [[file('echo'), '--device', 'abacus'], /exited with 1: .*abacus/s],
])('%j fails with the reason', async (args, reason) => {
  await expect(run(args)).rejects.toThrow(reason);
});
