import { describe, expect, test } from 'vitest';
import { memory, Sequence, type Tensor, tensor } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers, runNode } from '../../helpers/index.js';
import { answers, chunk, open } from './support.js';

describe.each([true, false])('with optimize: %s', (optimize) => {
  test.each(['voice', 'clock', 'fussy', 'window'])("sequences of %s each give PyTorch's stream", async (name) => {
    const model = await open(name, { optimize });
    await model.forward(chunk(9, 9));
    const [first, second] = [model.sequence(), model.sequence()];
    for (const { args, result } of answers[name]) {
      expectClose(await first.forward(...args), result);
      expectClose(second.forwardSync(...args), result);
    }
  });
});

test.each(['counter', 'counter_decomposed'])("an archive's buffers are a sequence's own: %s", async (name) => {
  const model = await open(`exported/2.13/${name}.pt2`);
  const { calls } = readAnswers('exported/2.13')[name];
  for (const caller of [model.sequence(), model, model.sequence()]) {
    for (const { args, result } of calls) expectClose(await caller.forward(...args), result);
  }
});

test("it starts from the file, whatever was done to the model, and leaves the model's state alone", async () => {
  const model = await open('voice');
  const early = model.sequence();
  const [{ args, result }, next] = answers.voice;
  await model.forward(...args);
  const bias = model.attribute<Tensor>('head.bias');
  model.setAttribute('head.bias', [5]);
  for (const each of [early, model.sequence()]) {
    expectClose(await each.forward(...args), result);
    expectClose(each.attribute('head.bias'), bias);
    await each.forward(chunk(1, 1));
  }
  model.setAttribute('head.bias', bias);
  expectClose(await model.forward(...next.args), next.result);
});

test('calls keep their order and their arguments, synchronous ones too', async () => {
  const caller = (await open('clock')).sequence();
  const x = tensor(new Float32Array(4), [1, 4]);
  const results = answers.clock.map(({ args }, step) => {
    x.data.set(args[0].data);
    return step === 3 ? caller.forwardSync(x) : caller.forward(x);
  });
  x.data.fill(9);
  expect(caller.attribute('steps')).toBe(5);
  expectClose(
    await Promise.all(results),
    answers.clock.map(({ result }) => result),
  );
});

test('reset and fork take their place among the calls', async () => {
  const caller = (await open('fussy')).sequence();
  const [a, b, c] = answers.fussy;
  const before = [caller.forward(...a.args), caller.forward(...b.args)];
  const [fork, syncFork] = [caller.fork(), caller.fork()];
  const third = fork.forward(...c.args);
  caller.reset();
  expectClose(await Promise.all([...before, caller.forward(...a.args), third]), [
    a.result,
    b.result,
    a.result,
    c.result,
  ]);
  expectClose(syncFork.forwardSync(...c.args), c.result);
  const pending = caller.forward(...b.args);
  expectClose(caller.fork().forwardSync(...c.args), c.result);
  expectClose(await pending, b.result);
  fork.reset();
  expectClose(await fork.forward(...a.args), a.result);
});

test("other methods work on the sequence's state", async () => {
  const model = await open('voice');
  const caller = model.sequence();
  const [{ args, result }] = answers.voice;
  await caller.forward(chunk(1, 1));
  expect([caller.attribute('last_rows'), model.attribute('last_rows')]).toEqual([1, 0]);
  await caller.method('reset').call();
  expectClose(await caller.run({ x: args[0] }), result);
  expect(caller.method('head').stateful).toBe(false);
});

test('an aborted call leaves no trace', async () => {
  const model = await open('clock');
  for (const caller of [model.sequence(), model.sequence({ batcher: model.batcher() })]) {
    const controller = new AbortController();
    const aborted = [0, 1].map((step) =>
      caller.run([chunk(5, step)], { signal: controller.signal }).catch((error) => error),
    );
    const kept = caller.forward(...answers.clock[0].args);
    controller.abort('enough');
    expect(await Promise.all(aborted)).toEqual(['enough', 'enough']);
    expectClose(await kept, answers.clock[0].result);
  }
});

test('disposal lets accepted calls finish, and frees the state', async () => {
  const model = await open('window');
  await model.sequence().dispose();
  const before = memory().bytes;
  const caller = model.sequence();
  const results = answers.window.map(({ args }) => caller.forward(...args));
  const disposed = caller.dispose();
  await expectError(caller.forward(chunk(0, 0)), { code: 'ERR_TORCH_DISPOSED', message: 'Sequence' });
  await disposed;
  expect(memory().bytes).toBeLessThanOrEqual(before);
  expectClose(
    await Promise.all(results),
    answers.window.map(({ result }) => result),
  );

  const last = model.sequence();
  const accepted = answers.window.map(({ args }) => last.forward(...args));
  await model.dispose();
  expectClose(
    await Promise.all(accepted),
    answers.window.map(({ result }) => result),
  );
  for (const action of [() => last.forward(chunk(0, 0)), () => last.fork(), () => model.sequence()]) {
    await expectError(action, { code: 'ERR_TORCH_DISPOSED' });
  }
});

test('state is freed at once by dispose, and otherwise by the collector', async () => {
  const { stdout, stderr } = await runNode(
    `const model = await torch.load(modelPath('sequences/voice'));
    const batcher = model.batcher();
    const stream = async (caller, at) => { for (let step = 0; step < 4; step++) await caller.forward([[at, step, 1, 2]]); return caller; };
    const many = () => Promise.all(Array.from({ length: 50 }, (_, at) => stream(model.sequence({ batcher }), at / 50)));
    await model.sequence().dispose();
    const extra = ((idle) => () => torch.memory().tensors - idle)(torch.memory().tensors);
    let callers = await many();
    const counts = [extra()];
    await Promise.all(callers.map((caller) => caller.dispose()));
    counts.push(extra());
    callers = (await many()).length;
    for (let round = 0; round < 50 && extra() > 0; round++) { gc(); await new Promise(setImmediate); }
    console.log(JSON.stringify([...counts, extra()]));`,
    { nodeArgs: ['--expose-gc'] },
  );
  expect(JSON.parse(stdout || 'null'), stderr).toEqual([50, 0, 0]);
});

test('bad options and receivers are refused', async () => {
  const [model, other] = [await open('voice'), await open('clock')];
  const code = 'ERR_TORCH_ARGUMENT';
  await expectError(() => model.sequence({ batcher: other.batcher() }), { code, message: 'another model' });
  await expectError(() => model.sequence({ batcher: {} }), { code, message: 'options.batcher' });
  await expectError(() => model.sequence({ bacher: 1 }), { code, message: 'bacher' });
  await expectError(() => new Sequence(), { code });
  await expectError(Sequence.prototype.forward.call({}), { code });
  await expectError(model.sequence().forward('text'), { code, path: 'x' });
  const batcher = model.batcher();
  await batcher.close();
  await expectError(model.sequence({ batcher }).forward(chunk(0, 0)), {
    code: 'ERR_TORCH_DISPOSED',
    message: 'closed',
  });
});
