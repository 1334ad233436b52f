// From api.md, batching.md, sequences.md, errors.md and gpu.md. It runs in the repository root.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import {
  Batcher, configure, type LoadOptions, load, loadSync, Method, Model, memory, ops, releaseCachedMemory, runtime,
  ScriptObject, Sequence, Tensor, TorchError, tensor,
} from 'libtorch-node';

assert.equal(createRequire(import.meta.url)('libtorch-node').load, load);

// The process
configure({ threads: 1, interopThreads: 1 });
const forMobileFiles = () => configure({ quantizedEngine: 'qnnpack' });
const { libtorch, path, cuda } = runtime();
assert.ok(libtorch && path && (cuda.available ? cuda.devices.length : cuda.reason));

// Loading
type Features = { user: unknown; dense: unknown };
const options: LoadOptions = {
  device: 'cpu', cudaGraphs: false, dtype: 'float32', optimize: true, grad: false, concurrency: 2, opLibraries: [],
  tensors: { 'features.user': { dtype: 'int64' }, 'features.dense': { shape: [-1, 3] } },
  warmup: true,
};
const file = 'models/values/ranker_traced.pt';
const ranker = await load<[Features], { logits: Tensor }, { features: Features }>(file, options);
const features = { user: [7], dense: [[0.1, 0.2, 0.3]] };
const { logits } = await ranker.forward(features);
assert.ok(ranker instanceof Model && logits instanceof Tensor);
assert.deepEqual(ranker.forwardSync(features).logits.shape, logits.shape);
assert.deepEqual([ranker.methods, ranker.device, ranker.stateful], [['forward'], 'cpu', false]);
assert.deepEqual(loadSync(pathToFileURL(file), { devices: ['cpu'] }).devices, ['cpu']);
await (await load(readFileSync(file), { quantize: 'int8' })).dispose();
await (await load(new Uint8Array(readFileSync(file)).buffer, { warmup: [[features]] }))[Symbol.asyncDispose]();

// Methods and signatures
const forward = ranker.method('forward');
const { name, parameters: [parameter], returns } = forward.signature;
assert.ok(forward instanceof Method && !forward.stateful);
assert.deepEqual([name, parameter.name, parameter.default], ['forward', 'features', undefined]);
assert.ok(parameter.type.kind === 'dict' && parameter.type.key.kind === 'str' && parameter.type.value.kind === 'tensor');
assert.equal(String(returns), 'Dict[str, Tensor]');
assert.equal(String(ranker.signature), 'forward(features: Dict[str, Tensor]) -> Dict[str, Tensor]');
const { dtype, shape } = forward.tensors['features.dense'];
assert.deepEqual([dtype, shape], ['float32', [-1, 3]]);
assert.equal(loadSync(file).method('forward').tensors['features.user'].example, true);
await forward.run(forward.exampleRequest() ?? assert.fail());
await forward.call(features);
forward.callSync(features);

const signal = AbortSignal.timeout(100_000);
const partial = await ranker.run({ features }, { signal, outputs: ['result.hidden'], keepOnDevice: true, seed: 1 });
assert.equal(partial.logits, null);

const classifier = await load('models/modules/classifier.pt');
assert.deepEqual(classifier.attribute('labels'), ['cat', 'dog']);
classifier.setAttribute('labels', ['ant', 'bee']);
assert.deepEqual(classifier.attribute('labels'), ['ant', 'bee']);
await classifier.method('encoder.pooled', { tensors: { x: { dtype: 'float32' } } }).run({ x: [[1, 2, 3]], scale: 0.5 });

const tally = await (await load('models/values/objects.pt')).forward('visits', [1]);
assert.ok(tally instanceof ScriptObject && tally.name === 'visits');

// Batching
const signatures = await load<unknown[], Tensor>('models/batching/signatures.pt');
const results = await signatures.batch([[[[1, 2, 3]]], { x: [[4, 5, 6], [7, 8, 9]] }]);
assert.deepEqual(results.map((result) => result.shape), [[1, 2], [2, 2]]);
const [sample] = await signatures.batch([{ x: [1, 2, 3] }, { x: [4, 5, 6] }], { stack: true });
assert.deepEqual(sample.shape, [2]);
assert.equal(typeof (await signatures.explainBatching([{ x: [[1, 2, 3]] }, { x: [[4, 5, 6]] }])), 'string');

const state = () => tensor(new Float32Array(4), [2, 1, 2]);
const step = (n: number) => ({ x: [[[n, 0, 0]]], hidden: [state(), state()] });
const text = (ids: bigint[]) => [{ ids: [ids], mask: [ids.map(() => 1)] }];
const table = tensor([[1], [2], [3]]);
for (const verify of [true, 'results', false] as const) {
  await signatures.method('step').batch([step(1), step(2)], { verify, rules: { 'hidden[*]': { axis: 1 } } });
  const [, short] = await signatures.method<unknown[], { tokens: Tensor }>('tokens').batch([text([1n, 2n, 3n]), text([4n])], {
    verify, maxPadding: Infinity, tolerance: 1e-3,
    rules: { 'text.*': { pad: 0, padAxis: 1, padSide: 'right' }, 'result.tokens': { trimTo: 'text.ids' } },
  });
  assert.equal(short.tokens.shape[1], 1);
  await signatures.method('bags').batch([[[1n, 2n], [0n]], [[3n], [0n]]], { verify, rules: { offsets: { offsetsOf: 'ids' } } });
  await signatures.method('lookup').batch([[[0n], table], [[2n], table]], { verify, rules: { table: 'shared' } });
  await signatures.method('images').batch([[[[0.1, 0.9]]], [[[0.7, 0.8]]]], { verify, rules: { images: 'items' } });
}

const batcher = ranker.batcher({ maxBatchSize: 64, maxDelayMs: 1, maxQueueSize: Infinity });
assert.ok(batcher instanceof Batcher);
await Promise.all([batcher.call(features), batcher.run({ features }, { signal, outputs: ['result.logits'], keepOnDevice: true })]);
const { requests, modelCalls, checkCalls, queued, queueMs, runMs, checkMs, batchSizes } = batcher.stats();
assert.deepEqual([requests, queued], [2, 0]);
assert.ok([modelCalls, checkCalls, queueMs, runMs, checkMs, ...Object.values(batchSizes)].every(Number.isFinite));
assert.equal(typeof batcher.explain(), 'string');
await batcher.close();
await batcher[Symbol.asyncDispose]();

// Sequences
const accumulator = await load<unknown[], Tensor>('models/state/accumulator.pt');
const first = accumulator.sequence({ batcher: accumulator.batcher() });
assert.ok(first instanceof Sequence && accumulator.stateful && first.method('reset').stateful);
await first.forward([5]);
const second = first.fork();
first.reset();
assert.deepEqual([first.forwardSync([1]).item(), (await second.run([[1]], { signal })).item()], [1, 6]);
assert.ok(second.attribute('total') instanceof Tensor);
assert.equal(second.method('reset').signature.name, 'reset');
await second.method('reset').call();
await second.method('reset').run([]);
second.method('reset').callSync();
await Promise.all([first.dispose(), second[Symbol.asyncDispose]()]);

const carried = signatures.sequence({ carry: { hidden: { from: 'result[1]', initial: [ops.zeros([2, 1, 2]), state()] } } });
assert.equal(((await carried.method('step').run({ x: [[[1, 0, 0]]] })) as unknown[])[1], null);

// Errors
const failing = await load('models/modules/failing.pt');
async function failure(promise: Promise<unknown>): Promise<TorchError> {
  const error: unknown = await promise.catch((reason) => reason);
  assert.ok(error instanceof TorchError);
  return error;
}
const misfit = await failure(failing.forward([[1], ['two']]));
assert.deepEqual([misfit.code, misfit.path], ['ERR_TORCH_ARGUMENT', 'x[1][0]']);
const thrown = await failure(failing.batch([[[1]], [[-1]]]));
assert.deepEqual([thrown.code, thrown.index, typeof thrown.scriptTrace], ['ERR_TORCH_EXECUTION', 1, 'string']);
assert.equal((await failure(load('README.md'))).code, 'ERR_TORCH_MODEL_FILE');
assert.equal((await failure(load(file, { device: 'cuda:99' }))).code, 'ERR_TORCH_DEVICE');
assert.equal((await failure(batcher.call(features))).code, 'ERR_TORCH_DISPOSED');
const narrow = ranker.batcher({ maxQueueSize: 1 });
assert.equal((await failure(Promise.all([1, 2, 3, 4, 5].map(() => narrow.call(features))))).code, 'ERR_TORCH_QUEUE_FULL');

const warned = once(process, 'warning');
await ranker.forward({ ...features, extra: [1] } as Features);
assert.equal((await warned)[0].code, 'TORCH_IGNORED_KEY');

// These codes need a missing library, a failing device or a rare file. The installed manual must still list them.
const errorCodes: TorchError['code'][] = [
  'ERR_TORCH_OPERATOR', 'ERR_TORCH_DEVICE_LOST', 'ERR_TORCH_OUT_OF_MEMORY', 'ERR_TORCH_RUNTIME',
];
const warningCodes = [
  'TORCH_NOT_BATCHABLE', 'TORCH_TRAINING_MODE', 'TORCH_MODEL_WARNING', 'TORCH_PASS_FAILED', 'TORCH_GPU_UNUSED',
  'TORCH_NOT_CAPTURED', 'TORCH_NOT_QUANTIZED', 'TORCH_NO_TOKENIZER', 'TORCH_UNCHECKED_INDEX', 'TORCH_UNCHECKED_GUARD',
  'TORCH_CONSTANT_ARGUMENT',
];
const errorsPage = readFileSync('docs/errors.md', 'utf8');
assert.deepEqual([...errorCodes, ...warningCodes].filter((code) => !errorsPage.includes(`\`${code}\``)), []);

// Memory
const { models, tensors, bytes, deviceBytes = 0, devices = [] } = memory();
const onDevices = devices.flatMap(({ device, allocated, reserved }) => [device.length, allocated, reserved]);
assert.ok([models, tensors, bytes, deviceBytes, ...onDevices].every(Number.isFinite));
releaseCachedMemory();
