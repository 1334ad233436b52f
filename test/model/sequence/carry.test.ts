import { test } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../../helpers/index.js';
import { answers, chunk, decoderCarry, lstmCarry, open, zeros } from './support.js';

const code = 'ERR_TORCH_ARGUMENT';

test("a carried argument is left out, comes back as null, and gives PyTorch's stream", async () => {
  const model = await open('recurrent');
  const ways = [
    (caller, x) => caller.run({ x }),
    (caller, x) => caller.forward(x),
    (caller, x) => caller.forward(x, 1),
    (caller, x) => caller.forward(x, undefined, 1),
    (caller, x) => caller.forwardSync(x),
    (caller, x) => caller.run([x], { outputs: ['result[0]'] }),
  ];
  for (const batcher of [undefined, model.batcher()]) {
    for (const call of ways) {
      const caller = model.sequence({ carry: lstmCarry, batcher });
      const results = answers.recurrent.map(({ args }) => call(caller, args[0]));
      expectClose(
        await Promise.all(results),
        answers.recurrent.map(({ result }) => result),
      );
    }
  }
});

test('paths inside a dict, numbers, and a constant that the model writes to', async () => {
  const model = await open('decoder');
  const caller = model.sequence({ carry: decoderCarry() });
  let keys = zeros(1, 0, 4);
  for (let step = 0; step < 4; step++) {
    const x = chunk(1, step);
    const [expected] = await model.forward({ keys, x }, [[1, 2, 3, 4]], step);
    keys = expected.keys;
    expectClose(await caller.forward({ x }), [{ y: expected.y, keys: null }, null]);
  }
});

test('the initial value is read when the sequence is made, and reset goes back to it', async () => {
  const initial = [zeros(1, 1, 3), zeros(1, 1, 3)];
  const caller = (await open('recurrent')).sequence({ carry: { hidden: { from: 'result[1]', initial } } });
  initial[0].data.fill(3);
  for (let round = 0; round < 2; round++) {
    expectClose(await caller.forward(...answers.recurrent[0].args), answers.recurrent[0].result);
    caller.reset();
  }
});

test("an archive's cache starts empty, and its sizes are checked against the carried one", async () => {
  const model = await open('exported/2.13/cached.pt2');
  const { args, result } = readAnswers('exported/2.13').cached.calls[1];
  const caller = model.sequence({ carry: { past: { from: 'result[1]', initial: args[1] } } });
  const first = caller.forward(args[0], [[true]]);
  const wrong = caller.forward(args[0], [[true]]);
  const second = caller.forward(args[0], [[true, true]]);
  expectClose(await first, [result[0], null]);
  await expectError(wrong, { code, path: 'mask' });
  expectClose((await second)[0], (await model.forward(args[0], result[1], [[true, true]]))[0]);
});

test('a call that fails leaves the carried values unchanged', async () => {
  const caller = (await open('recurrent')).sequence({ carry: lstmCarry });
  for (const { args, result } of answers.recurrent) {
    await expectError(caller.forward([[1, 2]]), { code: 'ERR_TORCH_EXECUTION' });
    expectClose(await caller.forward(...args), result);
  }
});

test.each([
  [{ hiden: { initial: 0 } }, /no method has a parameter hiden/],
  [{ 'hidden[2]': { initial: [1] } }, /hidden\[2\] matches nothing/],
  [{ 'hidden[*]': { initial: [1] } }, /wildcard/],
  [{ hidden: { from: 'x', initial: [[1], [1]] } }, /not in the result/],
  [{ hidden: { from: 'result[1]' } }, /initial/],
  [{ hidden: { initial: [[1], 'a'] } }, /hidden\[1\]: expected Tensor/],
  [{ ...lstmCarry, 'hidden[0]': { initial: [1] } }, /inside hidden/],
])('the carry %o is refused', async (carry, message) => {
  const model = await open('recurrent');
  await expectError(() => model.sequence({ carry }), { code, message });
});

test('a carried argument cannot be given, and a source must be in the result', async () => {
  const caller = (await open('recurrent')).sequence({ carry: lstmCarry });
  await expectError(caller.run({ x: chunk(0, 0), hidden: lstmCarry.hidden.initial }), { code, path: 'hidden' });
  const carry = { ...decoderCarry(), memory: { from: 'result[0].absent', initial: tensor([1]) } };
  const lost = (await open('decoder')).sequence({ carry });
  await expectError(lost.forward({ x: chunk(0, 0) }), { code, path: 'result[0].absent' });
});
