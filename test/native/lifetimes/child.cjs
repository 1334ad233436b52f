// One process of endings.test.ts: node child.cjs ENDING WORK SEED [FOLDER]. Its workers run this file too.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');

const root = join(__dirname, '..', '..', '..');
const torch = require(root);
const modelFile = (name) => join(root, 'models', `${name}.pt`);
const BUSY = modelFile('modules/busy');
/** Large enough that the result is an external buffer, which needs a finalizer. */
const EXTERNAL_FLOATS = 2 ** 18;

/** Each entry returns a function that starts some work, and resolves once the work's answers have been checked. */
const WORK = {
  load: (copy) => async () => {
    const models = await Promise.all([BUSY, modelFile('modules/classifier')].map((file) => copy.load(file)));
    assert.equal((await models[0].forward([7], 1)).item(), 7);
  },
  call(copy, rounds) {
    const model = copy.loadSync(BUSY, { concurrency: 2 });
    const call = async (n) =>
      assert.equal((await model.forward(new Float32Array(EXTERNAL_FLOATS).fill(n), rounds)).data[9], n);
    return () => Promise.all([1, 2, 3].map(call));
  },
  batch(copy, rounds) {
    const model = copy.loadSync(BUSY);
    const batcher = model.batcher({ maxDelayMs: 1 });
    const numbers = [1, 2, 3, 4];
    const check = (results) =>
      assert.deepEqual(
        results.map((result) => result.item()),
        numbers,
      );
    return () =>
      Promise.all([
        model.batch(numbers.map((n) => [[n], rounds])).then(check),
        Promise.all(numbers.map((n) => batcher.call([n], rounds))).then(check),
      ]);
  },
  sequence(copy) {
    const model = copy.loadSync(modelFile('sequences/fussy'));
    const batcher = model.batcher();
    const stream = async (n) => {
      const caller = model.sequence({ batcher });
      const totals = await Promise.all([caller, caller, caller.fork()].map((each) => each.forward([[n, 0, 0, 0]])));
      assert.deepEqual(
        totals.map(([total]) => total.max().item()),
        [n, 2 * n, n],
      );
      // The other sequences and the forks are left to the garbage collector.
      if (n % 2) await caller.dispose();
    };
    return () => Promise.all([1, 2, 3, 4].map(stream));
  },
  generation(copy) {
    const lm = require(join(root, 'dist', 'generate')).generator(copy.loadSync(`${modelFile('generate/own')}2`));
    const answer = async ({ prompt, tokens }) => {
      const ids = [];
      for await (const { id } of lm.generate(prompt, { maxTokens: tokens.length })) ids.push(id);
      assert.deepEqual(ids, tokens);
    };
    return () => Promise.all(require(join(root, 'models', 'generate', 'own.json')).own.map(answer));
  },
};

/** Keeps work pending whenever the process ends. */
async function repeatForever(start) {
  for (;;) await start();
}

/** The seed varies the stage of the work at which the process ends. */
const pause = (seed) => (seed % 13 === 12 ? undefined : sleep(seed % 13));

/** For some seeds a call would outlast the test, so the process has to end while the call runs. */
const roundsFor = (seed) => (seed % 25 === 0 ? 10 ** 8 : 1 + (seed % 7) * 3);

async function startWorker(work) {
  const worker = new Worker(__filename, { workerData: work });
  await once(worker, 'message');
  return worker;
}

async function terminateOne(work, seed) {
  const worker = await startWorker(work);
  await pause(seed);
  assert.equal(await worker.terminate(), 1);
}

const ENDINGS = {
  normal(work, seed) {
    WORK[work](torch, 1 + (seed % 7))().then(() => console.log('answered'));
  },
  async exit(work, seed) {
    repeatForever(WORK[work](torch, roundsFor(seed)));
    await pause(seed);
    process.exit(7);
  },
  async uncaught(work, seed) {
    repeatForever(WORK[work](torch, roundsFor(seed)));
    await pause(seed);
    process.nextTick(() => {
      throw new Error('thrown on purpose');
    });
  },
  // The main thread opens the addon only after the worker, its only user until then, has gone.
  async terminate(work, seed) {
    await terminateOne(work, seed);
    ENDINGS.normal('call', seed);
  },
  // Two workers are terminated, and the process exits while the third is running.
  async workers(_work, seed) {
    await Promise.all([startWorker('call'), terminateOne('load', seed), terminateOne('batch', seed + 5)]);
    process.exit(7);
  },
  async copies(work, seed, folder) {
    torch.runtime();
    process.env.LIBTORCH_NODE_BUILD = join(folder, 'build');
    const other = require(folder);
    assert.notEqual(other.Tensor, torch.Tensor);
    // Both copies provide these operators to the one LibTorch.
    for (const copy of [torch, other]) {
      const nms = (await copy.load(modelFile('formats/operators'))).method('nms');
      const kept = await nms.call(torch.tensor([0, 0, 9, 9, 1, 1, 9, 9], [2, 4]), other.tensor([0.1, 0.9]), 0.5);
      assert.deepEqual(kept.toArray(), [1n]);
    }
    const starts = [torch, other].map((copy) => WORK[work](copy, 2));
    await Promise.all(starts.map((start) => start()));
    starts.forEach(repeatForever);
    await pause(seed);
    process.exit(7);
  },
};

if (isMainThread) {
  const [ending, work, seed, folder] = process.argv.slice(2);
  ENDINGS[ending](work, Number(seed), folder);
} else {
  repeatForever(WORK[workerData](torch, 5));
  parentPort.postMessage('working');
}
