// An archive knows its dtypes, shapes and names, so the commands and the server need no declarations.
import { expect, test } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { cli, jsonLines } from '../../cli/cli.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import { expectRefusal, input, inputOf, inputsOf, outputsOf, start, tensorOf } from '../../serve/support.js';
import { archivePath, open } from './support.js';

const answers = readAnswers('exported/2.13');
const [{ args, result }] = answers.ranker.calls;
const inspect = async (name: string) => JSON.parse((await cli(['inspect', archivePath(name), '--json'])).stdout);

test('inspect gives dtypes, shapes and ranges, and guesses nothing', async () => {
  const { format, methods } = await inspect('ranker');
  expect(format).toBe('export');
  expect(methods).toMatchObject([
    {
      signature: 'forward(features: Dict[str, Tensor], weight: Tensor) -> Dict[str, Tensor]',
      tensors: {
        'features.user': { dtype: 'int64', shape: [-1] },
        'features.dense': { dtype: 'float32', shape: [-1, 3] },
        'result.best': { dtype: 'int64', shape: [-1] },
      },
      guesses: [],
    },
  ]);
  expect(methods[0].sizes.join()).toMatch(/features.user.*8/);
});

test.each(['nested', 'constants', 'repeats', 'tied', 'guarded', 'cached'])(
  "inspect's call of %s runs",
  async (name) => {
    const AsyncFunction = (async () => {}).constructor;
    const [{ example }] = (await inspect(name)).methods;
    await expect(AsyncFunction('model', 'tensor', example)(await open(name), tensor)).resolves.toBeUndefined();
  },
);

test('run converts plain arrays, and names a wrong shape', async () => {
  const features = { user: args[0].user.toArray().map(Number), dense: args[0].dense.toArray() };
  const good = { features, weight: args[1].toArray() };
  const lines = [good, { ...good, features: { ...features, user: [1, 2, 3] } }].map((each) => JSON.stringify(each));
  const [{ logits }, { error }] = jsonLines(
    (await cli(['run', archivePath('ranker')], { input: lines.join('\n') })).stdout,
  );
  expectClose(tensor(logits.data, logits.shape), result.logits);
  expect(error).toMatchObject({ code: 'ERR_TORCH_ARGUMENT', path: 'features.dense' });
});

test.each(['ranker', 'tied', 'guarded', 'constants'])('bench makes up requests that %s takes', async (name) => {
  const { code, stdout, stderr } = await cli(['bench', archivePath(name), '--seconds', '0.02', '--batch-size', '2']);
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/\d/);
});

test("the server's metadata is exact, and a wrong shape is a 400", async () => {
  const client = await start([archivePath('ranker')]);
  expect((await client.send('/v2/models/ranker')).json).toMatchObject({
    platform: 'torch_export',
    inputs: [
      { name: 'user', datatype: 'INT64', shape: [-1] },
      { name: 'dense', datatype: 'FP32', shape: [-1, 3] },
      { name: 'weight', datatype: 'FP32', shape: [2] },
    ],
    outputs: [
      { name: 'logits', datatype: 'FP32', shape: [-1, 2] },
      { name: 'best', datatype: 'INT64', shape: [-1] },
    ],
  });
  const outputs = outputsOf(await client.infer('ranker', [...inputsOf(args[0]), inputOf('weight', args[1])]));
  expectClose(outputs.map(tensorOf), [result.logits, result.best]);
  const wrong = [...inputsOf(args[0]), input('weight', 'FP32', [1], [1])];
  expectRefusal(await client.infer('ranker', wrong), 400, 'weight');
});
