import { describe, expect, test } from 'vitest';
import { load, runtime, tensor } from '../../dist/index.js';
import { expectError, modelPath, runNode } from '../helpers/index.js';

const busy = modelPath('modules/busy');
const cleanExit = (stdout) => ({ code: 0, signal: null, stdout, stderr: '' });

describe('dispose', () => {
  test('keeps the order of answers that reach the event loop together', async () => {
    const model = await load(busy);
    const finished = [];
    for (const n of [1, 2, 3]) model.forward([n], 1).then((result) => finished.push(result.item()));
    // The synchronous call waits for the three earlier calls, so their results reach the event loop together.
    model.forwardSync([4], 1);
    await model.dispose();
    expect(finished).toEqual([1, 2, 3]);
  });

  test('lets accepted calls finish, and refuses later ones', async () => {
    const model = await load(busy);
    const method = model.method('forward');
    const finished = [];
    for (const n of [1, 2, 3]) model.forward([n], 50).then((result) => finished.push(result.item()));
    const disposal = model.dispose();
    const code = 'ERR_TORCH_DISPOSED';
    await expectError(model.forward([1], 1), { code });
    await disposal;
    expect(finished).toEqual([1, 2, 3]);

    for (const action of [
      method.call([1], 1),
      model.run([[1], 1]),
      model.batch([[[1], 1]]),
      () => model.forwardSync([1], 1),
      () => model.attribute('training'),
    ]) {
      await expectError(action, { code });
    }
    await model[Symbol.asyncDispose]();
  });

  test('lets an accepted batch finish', async () => {
    const model = await load(busy);
    const pending = model.batch([1, 2, 3].map((n) => [[n], 1]));
    await model.dispose();
    expect((await pending).map((result) => result.item())).toEqual([1, 2, 3]);
  });

  test('leaves earlier results intact', async () => {
    const model = await load(busy);
    const result = await model.forward(tensor(new Float32Array(1_000_000).fill(2)), 1);
    await model.dispose();
    expect(result.data.every((value) => value === 2)).toBe(true);
  });
});

test('the event loop turns while a model loads and runs', async () => {
  let turns = 0;
  const timer = setInterval(() => turns++, 1);
  const model = await load(busy, { warmup: [[[1], 2000]] });
  const whileLoading = turns;
  await model.forward([1], 2000);
  clearInterval(timer);
  expect(whileLoading).toBeGreaterThan(2);
  expect(turns - whileLoading).toBeGreaterThan(2);
});

test('runtime() describes LibTorch', () => {
  const { libtorch, path, cuda } = runtime();
  expect(libtorch).toMatch(/^2\.\d+\.\d+/);
  expect(path).toMatch(/^\//);
  expect(cuda.devices.length > 0).toBe(cuda.available);
  expect(typeof cuda.reason).toBe(cuda.available ? 'undefined' : 'string');
});

describe('a process', () => {
  const loadBusy = `const model = await torch.load(modelPath('modules/busy'));`;

  test('stays for a pending call, and ends without dispose', async () => {
    const run = await runNode(`${loadBusy} model.forward([7], 500).then((result) => console.log(result.item()));`);
    expect(run).toEqual(cleanExit('7\n'));
  });

  test('exits cleanly in the middle of a call', async () => {
    const run = await runNode(`${loadBusy} model.forward([7], 2000); setTimeout(() => process.exit(0), 20);`);
    expect(run).toEqual(cleanExit(''));
  });

  test('outlives workers that are terminated in the middle of a call', async () => {
    const worker = `
      const { parentPort, workerData } = require('node:worker_threads');
      const model = require(process.cwd()).loadSync(workerData);
      for (let i = 0; i < 5; i++) model.forward(new Float32Array(1e6), 300);
      parentPort.postMessage('running');`;
    const run = await runNode(`
      for (let i = 0; i < 3; i++) {
        const options = { eval: true, workerData: modelPath('modules/busy') };
        const worker = new worker_threads.Worker(${JSON.stringify(worker)}, options);
        await events.once(worker, 'message');
        await worker.terminate();
      }
      ${loadBusy} console.log((await model.forward([7], 1)).item());`);
    expect(run).toEqual(cleanExit('7\n'));
  });

  test('frees models and results that are disposed or collected', async () => {
    const run = await runNode(
      `const counts = [torch.memory()];
      await (async () => {
        ${loadBusy}
        const other = await torch.load(modelPath('modules/busy'));
        await other.forward(new Float32Array(1e6), 1);
        counts.push(torch.memory().models);
        await model.dispose();
        counts.push(torch.memory().models);
      })();
      for (let i = 0; i < 200 && torch.memory().models + torch.memory().bytes > 0; i++) {
        gc();
        await timers.promises.setTimeout(5);
      }
      console.log(JSON.stringify([...counts, torch.memory()]));`,
      { nodeArgs: ['--expose-gc'] },
    );
    const none = { models: 0, tensors: 0, bytes: 0 };
    expect(JSON.parse(run.stdout || 'null'), run.stderr).toMatchObject([none, 2, 1, none]);
  });

  test('finishes a call whose model nothing else refers to', async () => {
    const source = `const pending = torch.loadSync(modelPath('modules/busy')).forward([7], 1000);
      const timer = setInterval(gc, 1);
      console.log((await pending).item());
      clearInterval(timer);`;
    expect(await runNode(source, { nodeArgs: ['--expose-gc'] })).toEqual(cleanExit('7\n'));
  });

  test('sets inter-op threads once, and refuses counts that make no sense', async () => {
    const run = await runNode(`
      const attempt = (options) => {
        try { torch.configure(options); return 'ok'; } catch (error) { return error.code; }
      };
      const options = [{ interopThreads: 2 }, { interopThreads: 2, threads: 1 }, { interopThreads: 3 }, { threads: 2 },
        { threads: 0 }, { threads: 1.5 }, { threads: 1e9 }, { thread: 1 }];
      const outcomes = options.map(attempt);
      ${loadBusy}
      console.log(outcomes.join().replaceAll('ERR_TORCH_ARGUMENT', 'no'), (await model.forward([7], 1)).item());`);
    expect(run).toEqual(cleanExit('ok,ok,no,ok,no,no,no,no 7\n'));
  });
});
