import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { configure, load, loadSync } from '../../dist/index.js';
import { expectClose, expectError, modelPath, readAnswers, runNode, runNodeWith } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';

/** The process warnings of a program as `CODE: message`. Nothing else may reach stderr. */
async function warningsOf(source: string, env = {}) {
  const listening = `process.on('warning', ({ code, message }) => console.log(code + ': ' + message)); ${source}`;
  const { stdout, stderr } = await runNode(listening, { nodeArgs: ['--no-warnings'], env });
  expect(stderr).toBe('');
  return stdout.split('\n').filter(Boolean);
}

test('each distinct warning of a model or of LibTorch becomes one process warning', async () => {
  const warnings = await warningsOf(`
    const model = await torch.load(modelPath('answers/talkative'));
    for (let round = 0; round < 3; round++) {
      await model.forward([[[1, 2], [3, 4], [5, 6]]]);
      await model.method('say').call('awaited');
      model.method('say').callSync('at once');
      await model.method('say_in_a_fork').call('forked');
      await model.method('spread').call([1]);
    }`);
  const said = [/num_features/, /: awaited$/, /: at once$/, /: forked$/, /degrees of freedom/];
  expect(warnings).toEqual(said.map((pattern) => expect.stringMatching(pattern)));
  expect(warnings.every((line) => line.startsWith('TORCH_MODEL_WARNING'))).toBe(true);
});

test('distinct warnings stop after a limit', async () => {
  const warnings = await warningsOf(`
    const say = torch.loadSync(modelPath('answers/talkative')).method('say');
    for (let n = 0; n < 1500; n++) say.callSync('warning ' + n);`);
  expect([warnings.length, warnings.at(-1)]).toEqual([1001, expect.stringContaining('No more are shown')]);
});

test('a key that a trace never had gets one warning, by name', async () => {
  const warnings = await warningsOf(`
    const model = await torch.load(modelPath('values/ranker_traced'));
    const features = { user: [7], dense: [[0.1, 0.2, 0.3]] };
    await model.forward(features);
    await model.forward({ ...features, segments: [1] });
    await model.batch([[new Map(Object.entries({ segments: [1], ...features }))]]);`);
  expect(warnings).toEqual([expect.stringMatching(/^TORCH_IGNORED_KEY: features\.segments is ignored/)]);
});

describe('a pass that fails', () => {
  const env = { LIBTORCH_NODE_FAIL_PASS: 'folding' };

  test('is skipped, with one warning, and the other passes run', async () => {
    const { args, result } = readAnswers('passes/linears')['3 rows'];
    const lines = await warningsOf(
      `const model = await torch.load(modelPath('passes/linears'), { device: 'cpu' });
      await model.forward(${JSON.stringify(args[0].toArray())});
      console.log(JSON.stringify([(await model.forward(${JSON.stringify(args[0].toArray())})).toArray(), model.method('forward').passes()]));`,
      env,
    );
    expect(lines).toEqual([
      expect.stringMatching(/^TORCH_PASS_FAILED: .*"folding" failed on forward/),
      expect.any(String),
    ]);
    const [answer, passes] = JSON.parse(lines[1]);
    expectClose(answer, result.toArray());
    expect(passes.filter(({ failure }) => failure).map(({ name }) => name)).toEqual(['folding']);
    expect(passes.find(({ name }) => name === 'freezing').changes).toBe(2);
  });

  test('shows in inspect, beside what the others did', async () => {
    const { stdout } = await runNodeWith(['dist/cli/main.js', 'inspect', modelPath('answers/modes')], { env });
    expect(stdout).toMatch(/optimiser: elementwise 1/);
    expect(stdout).toMatch(/The pass folding failed/);
    expect(stdout).toMatch(/set_factor writes "?factor/);
  });
});

describe('checksums', () => {
  const ENTRY_SIGNATURE = 'PK\x01\x02';
  const file = () => readFileSync(modelPath('passes/linears'));
  const damaged = { code: 'ERR_TORCH_MODEL_FILE', message: ['is damaged', /checksum \(CRC\) of data\//] };
  const entriesOf = (bytes) =>
    [...bytes.toString('latin1').matchAll(new RegExp(ENTRY_SIGNATURE, 'g'))].map(({ index }) => index);

  test.each(['layer.weight', 'layer.bias', 'offsets'])('catch a flipped bit at either end of %s', async (path) => {
    const weights = Buffer.from(loadSync(file()).attribute(path).data.slice().buffer);
    for (const offset of [0, weights.length - 1]) {
      const bytes = file();
      bytes[bytes.indexOf(weights) + offset] ^= 1;
      await expectError(load(bytes), damaged);
    }
  });

  test('cover compressed records', async () => {
    const bytes = scriptFile(['return [self.w]'], { w: { shape: [2], data: Float32Array.of(1, 2) } });
    expect(loadSync(bytes).forwardSync([0])[0].toArray()).toEqual([1, 2]);
    bytes[entriesOf(bytes).find((at) => bytes.toString('latin1', at + 46).startsWith('model/data/w')) + 16] ^= 1;
    await expectError(load(bytes), damaged);
  });

  test('may be turned off', async () => {
    const bytes = file();
    for (const at of entriesOf(bytes)) bytes.writeUInt32LE(0, at + 16);
    const { args, result } = readAnswers('passes/linears')['3 rows'];
    expectClose(await (await load(bytes)).forward(...args), result);
  });
});

test.each([
  ['for_inference', 'optimize_for_inference'],
  ['for_mobile', 'optimize_for_mobile'],
  ['first_format', 'PyTorch 1.0'],
])('the refusal of %s names its cause', async (name, cause) => {
  const error = await expectError(load(modelPath(`answers/${name}.bin`)), {
    code: 'ERR_TORCH_MODEL_FILE',
    message: [cause],
  });
  expect(error.message).not.toMatch(/damaged|opLibraries|not a model/);
});

test('an unknown quantised engine is refused', async () => {
  await expectError(() => configure({ quantizedEngine: 'arm' }), { code: 'ERR_TORCH_ARGUMENT', message: ['qnnpack'] });
});
