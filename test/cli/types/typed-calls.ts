// Compiled by command.test.ts beside the modules that it generates. A call that is marked as an error must not compile.
import { type DType, type Model, ops, type Tensor, type TensorData, tensor } from 'libtorch-node';
import { tokenizer } from 'libtorch-node/generate';
import { type Box, load as loadContainers } from './containers.js';
import { load as loadNested } from './nested.js';
import { load as loadObjects } from './objects.js';
import { load as loadRanker } from './ranker_traced.js';
import { loadSync as loadRecurrent } from './recurrent.js';
import { load as loadReserved } from './reserved_words.js';
import { type Colour, load as loadScalars } from './scalars.js';
import { load as loadT5 } from './t5.js';
import { load as loadTagger } from './tagger.js';

const x = tensor([1]);
const expectType = <T>(value: T) => value;

export async function tracedDicts() {
  const model = await loadRanker('m.pt', { device: 'cpu' });
  const features = { user: [7n], dense: new Float32Array(3) };
  expectType<Tensor>((await model.forward(features)).logits);
  expectType<Tensor>((await model.run({ features })).hidden);
  expectType<Tensor[]>((await model.batch([[features], { features }])).map(({ logits }) => logits));
  expectType<Tensor>((await model.batcher().call(features)).logits);
  expectType<Tensor>((await model.method('forward').batcher().run({ features })).logits);
  expectType<Model>(model);

  // @ts-expect-error: a wrong key
  model.forward({ usr: x, dense: x });
  // @ts-expect-error: a missing key
  model.forwardSync({ user: x });
  // @ts-expect-error: text for a tensor
  model.forward({ user: ['a'], dense: x });
  // @ts-expect-error: a wrong name
  model.run({ feature: features });
  // @ts-expect-error: a wrong key of the result
  (await model.forward(features)).logit;
  // @ts-expect-error: a wrong key, through batch
  model.batch([[{ user: x, dens: x }]]);
  // @ts-expect-error: an argument too many, through batch
  model.batch([[features, features]]);
  // @ts-expect-error: a wrong use of a result, through batch
  (await model.batch([[features]])).map(({ logits }) => logits.toFixed());
  // @ts-expect-error: a wrong key, through a batcher
  model.batcher().run({ features: { user: x, dens: x } });
  // @ts-expect-error: an argument too few, through a batcher
  model.batcher().call();
  // @ts-expect-error: a wrong key of the result, through a batcher
  (await model.batcher().call(features)).score;
}

export function tuples() {
  const model = loadRecurrent('m.pt');
  const [, [h, c]] = model.forwardSync(x, x, [x, x]);
  model.forwardSync(x, x, [h, c]);
  // @ts-expect-error: a tuple's length is fixed
  model.forwardSync(x, x, [h]);
  // @ts-expect-error: the result has two items
  model.forwardSync(x, x, [h, c])[2];
}

export async function enumsAndOptionals() {
  const model = await loadScalars('m.pt');
  expectType<Colour>(await model.method('other_colour').call('RED'));
  model.method('defaults').call(x);
  model.method('defaults').call(x, null, 2n);
  model.method('defaults').run({ x, k: 2 });

  // @ts-expect-error: no such member
  model.method('other_colour').call('BLUE');
  // @ts-expect-error: x has no default
  model.method('defaults').run({ k: 2 });
  // @ts-expect-error: the result may be null
  expectType<number | bigint>((await model.method('limit').call())[0]);
  // @ts-expect-error: no such method
  model.method('defaultz');
  // @ts-expect-error: the model has no forward
  model.forward(x);
}

export async function namedTuplesAndClasses() {
  const model = await loadContainers('m.pt');
  const box: Box = await model.method('grow').call({ corners: x, label: 'a' });
  model.method('grow').call(box);
  model.method('grow').call([x, 'a', 0.5]);
  expectType<string | undefined>((await model.method('by_int').call({ 1: 'a' })).get(2));
  // @ts-expect-error: no such field
  model.method('grow').call({ corners: x, label: 'a', colour: 1 });

  const objects = await loadObjects('m.pt');
  const tally = await objects.forward('a', x);
  expectType<Tensor>(await objects.method('total').call(tally));
  expectType<Tensor>(await objects.method('later').call(tally.total));
  tally.add([2], 3);
  expectType<number | bigint>(tally.count);
  // @ts-expect-error: a field is not a method
  tally.count();
  // @ts-expect-error: only the model makes instances
  objects.method('total').call({ name: 'a', total: x, count: 0 });

  (await loadReserved('m.pt')).run({ new: { default: 1, constructor: 'a' }, this: 'kept' });
}

export async function exportedArchive() {
  const model = await loadNested('m.pt2');
  const rest = { mixed: { gain: 2, pair: [x, x] as const }, by_id: new Map([[7, x]]) };
  const [scored] = await model.run({ items: [x, x], span: { start: x, end: x }, ...rest });
  expectType<Tensor>(scored.span.start);
  // @ts-expect-error: a field that the dataclass lacks
  scored.scores;
  // @ts-expect-error: a missing field
  model.run({ items: [x, x], span: { start: x }, ...rest });
}

export async function tokenizedText() {
  const tagger = await loadTagger('m.pt2');
  const inputs = tokenizer(tagger).inputs('the cat');
  expectType<Tensor>((await tagger.run(inputs)).logits);
  expectType<Tensor>((await tagger.batcher().run(inputs)).logits);
  tagger.batch([inputs, inputs]);
  const t5 = await loadT5('m.pt2');
  t5.method('encode').run(tokenizer(t5).inputs('the cat'));
  // @ts-expect-error: a model that does not take tokens
  (await loadRanker('m.pt')).run(inputs);
}

export async function narrowing(plain: Tensor, dtype: DType, source: Float32Array | BigInt64Array) {
  const { data } = tensor(new Float32Array(2));
  expectType<Float32Array>(data);
  expectType<number>(data[0] * data[1]);
  expectType<Tensor<'float32'>>(tensor([[1, 2]]));
  expectType<Tensor<'bool'>>(tensor([true]));
  expectType<bigint>(tensor([1], [], 'int64').item());
  expectType<Uint16Array>((await plain.to({ dtype: 'bfloat16' })).data);
  expectType<Float32Array>((await x.to({ device: 'cpu' })).data);
  expectType<Tensor>(x as Tensor<'float32'>);
  const [scored] = await (await loadNested('m.pt2')).forward(...([] as never as [never, never, never, never]));
  expectType<[Float32Array, BigInt64Array]>([scored.score.data, scored.span.end.data]);

  // @ts-expect-error: another dtype
  expectType<Tensor<'float32'>>(tensor([1n]));
  // @ts-expect-error: any dtype
  expectType<Tensor<'float32'>>(plain);
  // @ts-expect-error: any dtype
  expectType<Float32Array>(plain.data);
  // @ts-expect-error: a dtype that is known only at run time
  expectType<Float32Array>(tensor([1], [1], dtype).data);
  // @ts-expect-error: one of two
  expectType<Float32Array>(tensor(source).data);
  // @ts-expect-error: one of two
  expectType<Float32Array>([x, tensor([1n])][0].data);
}

/** A tensor's dtype in its type must not get in the way of code that treats all tensors alike. */
export async function widening(plain: Tensor) {
  let state = tensor([0]);
  state = plain;
  state = tensor([1n]);
  state = await state.to({ dtype: 'float16' });
  [x].push(tensor([true]), plain);
  expectType<TensorData>(plain.data);
  expectType<DType>(plain.dtype);
  expectType<Float32Array>(plain.data as Float32Array);
  expectType<number[][]>(plain.toArray<number[][]>());
  expectType<number>(plain.item());
  expectType<Tensor[]>([[1], [2]].map((row) => tensor(row)));
  return state.dtype === 'int64';
}

export async function operators() {
  const [scores, labels] = x.softmax(-1).topk(5);
  expectType<[Float32Array, BigInt64Array]>([scores.data, labels.data]);
  expectType<bigint>(x.argmax().item());
  expectType<Tensor[]>([
    ops.cat([x, x], 0),
    ops.zeros([2, 3], { dtype: 'float64' }),
    x.reshape(1, 1),
    x.sum(0, { keepdim: true }),
  ]);
  const model = await loadRanker('m.pt');
  expectType<Tensor>((await model.sequence({ batcher: model.batcher() }).forward({ user: x, dense: x })).logits);
  expectType<Tensor>(
    (await model.sequence({ carry: { 'features.user': { initial: x } } }).forward({ dense: x })).logits,
  );
  // @ts-expect-error: no such keyword
  x.sum({ axis: 0 });
  // @ts-expect-error: no such operator
  ops.from_file('a');
}
