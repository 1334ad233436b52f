import { describe, expect, test, vi } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../../helpers/index.js';
import { edited, open } from './support.js';

const answers = readAnswers('exported/2.13');
const zeros = (...shape: number[]) => tensor(new Float32Array(shape.reduce((a, b) => a * b, 1)), shape);
const refusal = (call, path, message) => expectError(call, { code: 'ERR_TORCH_ARGUMENT', path, message });

test.each([
  ['ranker', 'forward(features: Dict[str, Tensor], weight: Tensor) -> Dict[str, Tensor]'],
  ['repeats', 'forward(x: Tensor, times: int) -> Tuple[Tensor, int]'],
  ['spread', 'forward(parts_0: Tensor, parts_1: Tensor, gain: Tensor) -> Tensor'],
  [
    'constants',
    `forward(x: Tensor, scale: float = 1.5, mode: str = 'fäst', negate: bool = True, mask: None = None, count: int = 1099511627776) -> Tuple[Tensor, int, float, bool, None, str, int]`,
  ],
  [
    'nested',
    'forward(items: Tuple[Tensor, Tensor], span: Span, mixed: {gain, pair}, by_id: Dict[int, Union[Tensor, Tuple[Tensor]]]) -> Tuple[Scored, {z, a}, Dict[int, Optional[Tensor]], Tuple[()], Dict[str, Tensor]]',
  ],
])('%s has the names and types of the Python function', async (name, signature) => {
  expect(String((await open(name)).signature)).toBe(signature);
});

test('dtypes and shapes come from the file, so plain arrays convert', async () => {
  const model = await open('ranker');
  expect(model.method('forward').tensors).toEqual({
    'features.user': { dtype: 'int64', shape: [-1] },
    'features.dense': { dtype: 'float32', shape: [-1, 3] },
    weight: { dtype: 'float32', shape: [2] },
    'result.logits': { dtype: 'float32', shape: [-1, 2] },
    'result.best': { dtype: 'int64', shape: [-1] },
  });
  const { args, result } = answers.ranker.calls[0];
  const features = { dense: args[0].dense.toArray(), user: args[0].user.toArray().map(Number) };
  expectClose(await model.run({ weight: args[1].toArray(), features }), result);
  expectClose(await model.run(args, { outputs: ['result.best'] }), { logits: null, best: result.best });
  expect((await model.forward({ user: [], dense: [] }, [1, 1])).logits.shape).toEqual([0, 2]);
});

test.each(Object.keys(answers))('the example of %s is a call that it takes', async (name) => {
  const model = await open(name, { warmup: true });
  // The warm-up left no trace in the state.
  expectClose(await model.forward(...answers[name].calls[0].args), answers[name].calls[0].result, {
    atol: 2e-2,
    rtol: 2e-2,
  });
});

describe('a call that the graph was not exported for', () => {
  test('has a wrong shape, dtype or key', async () => {
    const model = await open('ranker');
    const call = (features) => model.forward(features, [1, 1]);
    await refusal(call({ user: [1], dense: [[1, 2]] }), 'features.dense', '[-1, 3]');
    await refusal(call({ user: zeros(1), dense: zeros(1, 3) }), 'features.user', 'int64');
    await refusal(call({ user: [1] }), 'features.dense', 'missing');
    await refusal(call({ user: [1], dense: zeros(1, 3), age: [3] }), 'features.age', 'exported without this key');
  });

  test('is refused even where the tensors option allows it', async () => {
    const model = await open('ranker', { tensors: { weight: { shape: [-1] }, 'features.user': { dtype: 'int32' } } });
    await refusal(model.forward({ user: [1], dense: zeros(1, 3) }, [1, 1]), 'features.user', 'of int64');
    const loose = await open('ranker', { tensors: { weight: { shape: [-1] } } });
    await refusal(loose.forward({ user: [1], dense: zeros(1, 3) }, [1]), 'weight', 'the shape [2]');
  });

  test('breaks a range or a tie', async () => {
    const model = await open('tied');
    const call = (...sizes) => model.forward(zeros(sizes[0], sizes[1]), ...sizes.slice(2).map((size) => zeros(size)));
    await refusal(call(9, 3, 9, 18, 10), 'a', 'expected 0 to 8 on axis 0');
    await refusal(call(3, 2, 3, 6, 4), 'a', 'expected 3 to 5 on axis 1');
    // ATen would broadcast this one in silence.
    await refusal(call(3, 3, 1, 6, 4), 'b', 'expected 3 on axis 0, got 1. The model ties it to a.size(0), which is 3.');
    await refusal(call(3, 3, 3, 5, 4), 'doubled', 'expected 6 on axis 0, got 5');
    await refusal((await open('halves')).forward(zeros(7)), 'even', 'expected 0 to 16, in steps of 2 on axis 0');
  });

  test('would have taken another branch in Python', async () => {
    const model = await open('guarded');
    const message = '(inputs.x.size(0) % 3) == 0, and inputs.x.size(0) is 7';
    await refusal(model.forward({ x: zeros(7), y: zeros(2) }), 'inputs.x', message);
    await refusal((await open('repeats')).forward(zeros(1, 2), -1), 'times', '0 or more');
  });

  test('changes a value that was fixed', async () => {
    const model = await open('constants');
    const { args, result } = answers.constants.calls[0];
    expectClose(await model.forward(args[0]), result);
    for (const [name, value] of Object.entries({ scale: 2, mode: 'its', negate: false, count: 3 })) {
      await refusal(model.run({ x: args[0], [name]: value }), name, 'exported with');
    }
    const nested = await open('nested');
    const [items, span, mixed, byId] = answers.nested.calls[0].args;
    await refusal(nested.forward(items, span, { ...mixed, gain: 3 }, byId), 'mixed.gain', 'expected 2');
    await refusal(nested.forward(items, span, mixed, { 7: [zeros(3)], '-1': [zeros(3)] }), 'by_id[7]', 'a Tensor');
    await refusal(nested.forward(items, span, mixed, { 7: zeros(3) }), 'by_id[-1]', 'missing');
  });

  test('trips an assertion, which names its line', async () => {
    const model = await open('filter');
    await expectError(model.forward([200], tensor(1n)), { code: 'ERR_TORCH_EXECUTION', message: 'x is too large' });
    const error = await expectError((await open('shared')).forward([40]), {
      code: 'ERR_TORCH_EXECUTION',
      message: 'index out of range',
    });
    expect(error.scriptTrace).toMatch(/File "sparse.py", line \d+.*\nreturn F.embedding/);
  });
});

describe('guards', () => {
  const withGuard = (guard) =>
    open(edited('guarded', ({ program }) => Object.assign(program, { guards_code: [guard] })));
  const [x, y] = ["L['inputs']['x'].size()[0]", "L['flat_args'][1].size()[0]"];

  // Each is true in Python where x is 7 and y is 2, and false where x is 8.
  test.each([
    `(-${x}) // ${y} == -4 and (-${x}) % ${y} == 1`,
    `2 <= ${y} < ${x} < 8`,
    `not ${x} ** 2 > 50 or ${y} != 2`,
    `max(1, min(${x}, 9), 3) - 1 - ${y} == 4`,
    `math.floor(torch.sym_float(${x}) / 2.0) == math.ceil(${y} * 1.25e0)`,
    `round(${x} - 4.5) == 2`,
    `(${x} if ${y} > 1 else 7) == -2 ** 2 + 11`,
    `(${x} & 1) << 2 == 4`,
  ])('%s', async (guard) => {
    const model = await withGuard(guard);
    await model.forward({ x: zeros(7), y: zeros(2) });
    await refusal(
      model.forward({ x: zeros(8), y: zeros(2) }),
      expect.stringMatching(/^inputs/),
      'only for sizes where',
    );
  });

  test('a guard on a bare size holds at 1 too', async () => {
    await refusal((await withGuard(`${y} != 1`)).forward({ x: zeros(6), y: zeros(1) }), 'inputs.y', '!= 1');
  });

  test.each([`${y} % 2 != 1`, `(${x} * ${y}) // 6 > 1`, `3 - ${y} // 2 * 2 - 2 != 1`, `(${y} + 1) // 2 % 3 != 1`])(
    '%s does not follow from sizes being at least 2, and holds at 1 too',
    async (guard) => {
      await refusal(
        (await withGuard(guard)).forward({ x: zeros(6), y: zeros(1) }),
        expect.anything(),
        'only for sizes',
      );
    },
  );

  test.each([`${y} * ${y} != 1`, `min(${y}, 4096) != 1`, `2 * ${y} - 1 >= 2`, `(${y} + ${y}) // 2 > 1`])(
    '%s follows from sizes being at least 2, and is waived at 1',
    async (guard) => {
      expect((await (await withGuard(guard)).forward({ x: zeros(6), y: zeros(1) })).shape).toEqual([6]);
    },
  );

  test('a guard on something other than the arguments is reported', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    await withGuard("L['self'].cache.size()[0] == 3");
    expect(warn).toHaveBeenCalledWith(expect.stringContaining('self.cache.size(0) == 3'), {
      code: 'TORCH_UNCHECKED_GUARD',
    });
    warn.mockRestore();
  });

  test.each([
    'process.exit(3)',
    "__import__('os').system('false')",
    'constructor(1)',
    `${'('.repeat(5000)}1${')'.repeat(5000)}`,
    `${'not '.repeat(100)}1`,
    '1 +',
  ])('%#: is never run as code', async (guard) => {
    await expectError(withGuard(guard), {
      code: 'ERR_TORCH_MODEL_FILE',
      message: 'guard in forward that cannot be read',
    });
  });
});
