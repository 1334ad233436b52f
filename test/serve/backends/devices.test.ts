// A served model with copies on several devices, which are the stand-ins of test/gpu.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { load } from '../../../dist/index.js';
import { loadCopies } from '../../../dist/model/load.js';
import { answers } from '../../generate/support.js';
import { kind } from '../../gpu/device.js';
import { modelPath } from '../../helpers/index.js';
import { file, floats, outputsOf, start, startConfigured, turnsFor, writeTree } from '../support.js';

const devices = [`${kind}:0`, `${kind}:1`];

/** Makes `instance_group` find these devices as the machine's GPUs. */
function withGpus(...names: string[]): void {
  const status = { available: true, devices: names.map((device, index) => ({ index, device })) };
  const spy = vi.spyOn(createRequire(__filename)('../../../dist/bridge/devices.js'), 'cudaStatus');
  spy.mockReturnValue(status);
  onTestFinished(() => spy.mockRestore());
}

test.each([
  ['instance_group { kind: KIND_GPU } instance_group { kind: KIND_CPU }', devices, [...devices, 'cpu']],
  ['instance_group { kind: KIND_AUTO }', [devices[0], `${kind}:99`], [devices[0]]],
  ['instance_group { kind: KIND_AUTO }', [`${kind}:98`, `${kind}:99`], ['cpu']],
])('%s with the GPUs %j loads on %j', async (config, gpus, expected) => {
  withGpus(...gpus);
  const client = await startConfigured('echo', config);
  expect(client.lines.at(-1)).toBe(`Loaded "m" version 1 on ${expected.join(', ')}.`);
  expect(outputsOf(await client.infer('m', [floats('x', 3)]))[0].data).toEqual([3]);
});

test('each copy takes as many calls as its own concurrency allows', async () => {
  const model = await loadCopies(file('echo'), [
    { device: devices[0], concurrency: 1 },
    { device: devices[1], concurrency: 3 },
  ]);
  onTestFinished(() => model.dispose());
  const batcher = model.batcher({ maxBatchSize: 1 });
  const calls = [1, 2, 3, 4, 5].map((value) => batcher.run([[value]], { keepOnDevice: true }));
  expect(batcher.stats().queued).toBe(1);
  const used = (await Promise.all(calls)).slice(0, 4).map(({ device }) => device);
  expect(used).toEqual([devices[0], devices[1], devices[1], devices[1]]);
});

test('sequences keep their own state on their copies, and sharedState keeps one state', async () => {
  const load = { devices: ['cpu', 'cpu'] };
  const totalOf = async (client, parameters = {}) =>
    outputsOf(await client.infer('counter', [floats('x', 0)], { parameters }))[0].data[0];
  const separate = await start(file('counter'), { load });
  for (const step of [1, 2, 3]) {
    const totals = [1, 2, 3].map((sequence_id) => totalOf(separate, { sequence_id, sequence_start: step === 1 }));
    expect(await Promise.all(totals)).toEqual([step, step, step]);
  }
  const shared = await start(file('counter'), { load, sharedState: true });
  expect((await Promise.all([1, 2, 3, 4].map(() => totalOf(shared)))).sort()).toEqual([1, 2, 3, 4]);
});

test('new sequences avoid a copy that is still running an aborted call', async () => {
  const model = await load(file('tally'), { devices: ['cpu', 'cpu'] });
  onTestFinished(() => model.dispose());
  const long = BigInt(await turnsFor(2000));
  await expect(model.sequence().run([[long]], { signal: AbortSignal.timeout(200) })).rejects.toThrow(/timeout/);
  const steps = Promise.all([1, 2].map(() => model.sequence().forward([0n]))).then(() => 'steps');
  expect(await Promise.race([model.whenIdle().then(() => 'idle'), steps])).toBe('steps');
});

test("a decoder is served on every GPU, and gives Python's tokens", async () => {
  withGpus(...devices);
  const folder = writeTree({
    'm/1/model.pt2': readFileSync(modelPath('generate/llama.pt2')),
    'm/config.pbtxt': 'instance_group { kind: KIND_GPU }',
  });
  const client = await start(folder);
  expect(client.lines.at(-1)).toBe(`Loaded "m" version 1 on ${devices.join(', ')}.`);
  const cases = answers.texts.slice(0, 1).flatMap((each) => [each, each]);
  const replies = await Promise.all(
    cases.map(({ prompt, tokens }) =>
      client.post('/v2/models/m/generate', JSON.stringify({ text_input: prompt, max_tokens: tokens.length })),
    ),
  );
  expect(replies.map(({ json }) => json.output_ids)).toEqual(cases.map(({ tokens }) => tokens));
  // On one device, the two generations would have shared steps.
  const [{ batch_stats }] = (await client.send('/v2/models/m/stats')).json.model_stats;
  expect(batch_stats.map(({ batch_size }) => batch_size)).toEqual([1]);
});
