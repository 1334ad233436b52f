import { describe, expect, test } from 'vitest';
import { CompiledMethod } from '../../../dist/formats/aoti/convention.js';
import { parseExpression } from '../../../dist/formats/aoti/source/expression.js';
import { readWrapper } from '../../../dist/formats/aoti/source/wrapper.js';
import { tensor } from '../../../dist/index.js';
import { Signature } from '../../../dist/values/schema/signature.js';
import { expectError } from '../../helpers/index.js';
import { call, leaf, node, wrapper } from './generated.js';

const code = 'ERR_TORCH_ARGUMENT';
const zeros = (...shape: number[]) => tensor(new Float32Array(shape.reduce((a, b) => a * b, 1)), shape);
const method = (parts, kernels = '') => new CompiledMethod('forward', readWrapper(wrapper(parts)), kernels);
const signatureOf = (parts) => String(new Signature(method(parts).signature));

test.each([
  ['2L*s0 + (-1L)', 13],
  ['1L + s0*s0 - 4L/2L', 48],
  ['c10::div_floor_integer(static_cast<int64_t>((-8L) + s0), static_cast<int64_t>(2L))', -1],
  ['std::max(static_cast<int64_t>(9L), s0) % 4L', 1],
  ['(5L - s0) % 4L', -2],
  ['static_cast<int64_t>(std::floor((1.0/2.0)*static_cast<double>(s0)))', 3],
  ['unknown + 1L', Number.NaN],
])('the size %s is %d', (source, value) => {
  expect(parseExpression(source)(new Map([['s0', 7]]))).toBe(value);
});

test.each(['s0 ? 1 : 2', 'pow(s0, 2)', '(s0', 's0 +', ''])('the size "%s" is not guessed at', (source) => {
  expect(() => parseExpression(source)).toThrow('not understood');
});

describe('sizes', () => {
  const inputs = [
    { name: 'arg0_1', axes: [[2, 8], 3] },
    { name: 'arg1_1', axes: [[2, 8]] },
  ];
  const symbols = 'int64_t s0 = arg0_1_size[0];';
  const asserted = 'assert_size_stride(arg0_1, {s0, 3L}, {3L, 1L});\nassert_size_stride(arg1_1, {s0, }, {1L, });';

  describe.each([
    ['that the code asserts', asserted],
    ['that older code only uses', 'kernel(arg0_1, arg1_1);'],
  ])('%s', (_name, body) => {
    const tied = method({ inputs, symbols, body });

    test.each([
      ['another dtype', [tensor([[1n, 2n, 3n]]), zeros(1)], 'arg0', 'float32'],
      ['another rank', [zeros(2, 3, 1), zeros(2)], 'arg0', '[0 to 8, 3]'],
      ['another fixed size', [zeros(2, 2), zeros(2)], 'arg0', 'got [2, 2]'],
      ['too many rows', [zeros(9, 3), zeros(9)], 'arg0', 'got [9, 3]'],
      ['rows that disagree', [zeros(4, 3), zeros(2)], 'arg1', 'axis 0 of arg0, which is 4'],
    ])('refuse %s', async (_case, args, path, words) => {
      await expectError(() => tied.check(args), { code, path, message: [words] });
    });

    test('leave room for a second row behind a batch of one', () => {
      expect(tied.check([zeros(8, 3), zeros(8)]).layouts).toEqual([[], []]);
      expect(tied.check([zeros(1, 3), zeros(1)]).layouts).toEqual([
        [6, 3, 1],
        [2, 1],
      ]);
    });
  });

  test('that could be tied in two ways refuse the package', () => {
    const three = [...inputs, { name: 'arg2_1', axes: [[2, 8]] }];
    const parts = { inputs: three, symbols: `${symbols}\nint64_t s1 = arg1_1_size[0];`, body: 'kernel(arg2_1);' };
    expect(() => method(parts)).toThrow('which sizes');
  });
});

describe('the call spec', () => {
  const named = (...numbers: number[]) => numbers.map((number) => ({ name: `arg${number}_1`, axes: [1] }));
  const constant = 'Union[int, float, bool, str, None]';

  test('names keywords, and keeps made-up names apart from them', () => {
    const takes = call([node('builtins.list', [leaf])], { arg0: node('builtins.dict', [leaf], [7]) });
    expect(signatureOf({ inputs: named(0, 1), takes })).toBe(
      'forward(_arg0: Tuple[Tensor], arg0: Dict[int, Tensor]) -> Tensor',
    );
  });

  test('shows which arguments were compiled in', () => {
    const parts = { inputs: named(4, 6), takes: call([leaf, leaf, leaf]) };
    expect(signatureOf(parts)).toBe(`forward(arg0: Tensor, arg1: ${constant}, arg2: Tensor) -> Tensor`);
  });

  test('is completed by the call where the input names do not show which arguments are tensors', async () => {
    const vague = method({ inputs: named(4), takes: call([leaf, leaf]) });
    expect(vague.check([null, zeros(1)]).given[0].steps).toEqual(['arg1']);
    await expectError(() => vague.check([zeros(1), zeros(1)]), { code, message: ['takes 1 tensor, got arg0, arg1'] });
  });

  test('nests results, with keys kept as text', () => {
    const returns = node('transformers.Output', [leaf, node('builtins.tuple', [leaf])], ['__proto__', 'rest']);
    const { lift } = method({ inputs: named(0), returns }).lower([zeros(1)], undefined);
    expect(Object.entries(lift(['a', 'b']))).toEqual([
      ['__proto__', 'a'],
      ['rest', ['b']],
    ]);
  });
});

test('a buffer is state only where a call writes it', () => {
  const head = ['seen', 'mean', 'last']
    .flatMap((name, index) =>
      [`name = "${name}"`, `original_fqn = "a.${name}"`, 'type = f(ConstantType::Buffer)'].map(
        (field) => `constants_info_[${index}].${field};`,
      ),
    )
    .join('\n');
  const body = 'kernel((float*)(seen.data_ptr()), (const float*)(mean.data_ptr()));\naoti_torch_copy_(last, mean, 0);';
  expect(readWrapper(wrapper({ inputs: [], head, body })).state).toEqual(['a.seen', 'a.last']);
});

test("a GPU kernel's launcher says by its parameters which buffers it writes", () => {
  const entries = ['mean', 'total', 'other'].flatMap((name, index) =>
    [`name = "${name}"`, `original_fqn = "${name}"`, 'type = f(ConstantType::Buffer)'].map(
      (field) => `constants_info_[${index}].${field};`,
    ),
  );
  const launcher =
    'void call_fused_0(const in_ptr0_type_& in_ptr0,\n const out_ptr1_type_& out_ptr1, int64_t xnumel) {}';
  const body = 'call_fused_0(mean, wrap_with_raii_handle_if_needed(total), 4L);\ncall_unseen(other);';
  expect(readWrapper(wrapper({ inputs: [], head: [launcher, ...entries].join('\n'), body })).state).toEqual([
    'total',
    'other',
  ]);
});

test('an index is checked only where a kernel reads it', async () => {
  const kernels = `extern "C" void look(const int64_t* in_ptr0, const int64_t ks0)
    {
      for(int64_t x0=0L; x0<ks0; x0+=1L)
      {
        auto tmp0 = in_ptr0[static_cast<int64_t>(1L + 2L*x0)];
        auto tmp1 = c10::convert<int64_t>(tmp0);
        AOTI_TORCH_CHECK(tmp1 < 5L, "index out of bounds: 0 <= tmp1 < 5L");
      }
    }`;
  const inputs = [{ name: 'arg0_1', dtype: 'int64', axes: [2, 2] }];
  const table = method({ inputs, body: 'look((const int64_t*)(arg0_1.data_ptr()), 2L);' }, kernels);
  const ids = (...values: number[]) => [tensor(values, [2, 2], 'int64')];
  expect(table.check(ids(9, 0, -9, 4)).given).toHaveLength(1);
  await expectError(() => table.check(ids(0, 0, 0, 5)), { code, path: 'arg0', message: ['index 5', '0 to 4'] });
  await expectError(() => table.check(ids(0, -1, 0, 0)), { code, path: 'arg0', message: ['index -1'] });
});

test("a kernel's error loses its C++ stack", () => {
  const message = 'index out of bounds\nException raised from kernel at a.cpp:1 (most recent call first):\nframe #0: f';
  expect(
    method({ inputs: [{ name: 'arg0_1', axes: [1] }] }).explain({ code: 'ERR_TORCH_EXECUTION', message }).message,
  ).toBe('index out of bounds');
});
