import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../../helpers/index.js';
import { grpcClientOf } from '../grpc/support.js';
import {
  echo,
  expectRefusal,
  file,
  floats,
  outputsOf,
  start,
  stepFiles,
  turns,
  turnsFor,
  until,
  writeTree,
} from '../support.js';

test('a request that is past its deadline leaves the queue, and its model stays ready', async () => {
  const client = await start(file('busy'), { timeoutMs: 20, batch: { maxDelayMs: 60_000 } });
  expectRefusal(await client.infer('busy', turns(1)), 504, '20 ms', '--timeout-ms');
  await new Promise((wake) => setTimeout(wake, 800));
  expect([
    await client.metric('queued_requests'),
    await client.metric('model_calls_total'),
    await client.status('models/busy/ready'),
  ]).toEqual([0, 0, 200]);
});

test('a model that is stuck past its deadline is not ready, holds up no reload, and recovers', async () => {
  const folder = writeTree({ 'stuck/1/model.pt': { model: 'tally' }, 'other/1/model.pt': echo });
  const client = await start(folder, { timeoutMs: 200, strictReadiness: true, sharedState: true });
  const statuses = () =>
    Promise.all(['health/live', 'health/ready', 'models/stuck/ready', 'models/other/ready'].map(client.status));
  expectRefusal(await client.infer('stuck', turns(await turnsFor(4000))), 504);
  await until(statuses, [200, 503, 503, 200]);
  expectRefusal(await client.infer('stuck', turns(0)), 503, 'stuck');

  writeTree({ 'other/2/model.pt': echo }, folder);
  await client.server.reload();
  expect((await client.index()).map(({ version, state }) => `${version} ${state}`)).toEqual([
    '2 READY',
    '1 UNAVAILABLE',
  ]);
  await until(statuses, [200, 200, 200, 200]);
  // Waiting for the model to become idle did not call it.
  expect(outputsOf(await client.infer('stuck', turns(0)))[0].data).toEqual([2]);
});

test('a new version replaces a stuck one without waiting for it', async () => {
  const folder = writeTree({ 'm/1/model.pt': { model: 'tally' } });
  const client = await start(folder, { timeoutMs: 200, drainMs: 0, sharedState: true });
  expectRefusal(await client.infer('m', turns(await turnsFor(5000))), 504);
  await until(() => client.status('health/ready'), 503);
  writeTree({ 'm/2/model.pt': { model: 'tally' } }, folder);
  await client.server.reload();
  expect([await client.status('health/ready'), (await client.infer('m', turns(0))).json.model_version]).toEqual([
    200,
    '2',
  ]);
  await client.server.close();
  expect(client.lines.join('\n')).not.toContain('Unloaded');
  expect(client.lines.at(-1)).toContain('still running');
});

test('a version that is slow to load holds up no other model', async () => {
  const gate = join(temporaryFolder(), 'gate');
  const slow = `import { existsSync } from 'node:fs';
    while (!existsSync(${JSON.stringify(gate)})) await new Promise((wake) => setTimeout(wake, 10));
    export default (inputs) => inputs;`;
  const folder = writeTree({ 'b/1/model.pt': echo });
  const client = await start(folder, { pollMs: 20 });
  writeTree(stepFiles('a', slow), folder);
  await until(async () => (await client.index())[0], { name: 'a', state: 'LOADING' });
  writeTree({ 'b/2/model.pt': echo }, folder);
  await until(async () => (await client.infer('b', [floats('x', 1)])).json.model_version, '2');
  expect([existsSync(gate), await client.status('health/ready')]).toEqual([false, 200]);
  writeFileSync(gate, '');
  await until(() => client.status('models/a/ready'), 200);
});

test('a deadline stops a running call that writes no state', async () => {
  const client = await start(file('busy'), { timeoutMs: 500, drainMs: 0 });
  expectRefusal(await client.infer('busy', turns(await turnsFor(20_000))), 504);
  expect(outputsOf(await client.infer('busy', turns(1)))[0].data).toEqual([1]);
  expect(await client.status('models/busy/ready')).toBe(200);
});

test.each(['url', 'grpcAddress'])('a silent connection to %s does not hold up a shutdown', async (address) => {
  const { server, lines, infer } = await start(file('busy'), { grpcPort: 0, drainMs: 60_000 });
  await grpcClientOf(server.grpcAddress).infer({ model_name: 'none' });
  const silent = connect({ host: '127.0.0.1', port: Number(server[address].split(':').at(-1)), allowHalfOpen: true });
  onTestFinished(() => void silent.destroy());
  await once(
    silent.on('error', () => {}),
    'connect',
  );
  await infer('busy', turns(1));
  await server.close();
  expect(lines.join()).not.toContain('Gave up');
});
