// A model whose methods have the step signature of docs/generation.md.
import type { Invoker } from '../model/core/invoker.js';
import { Method } from '../model/method.js';
import { itemsAt, matchFactsOf } from '../model/method-facts.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { describeValue } from '../values/input/mismatch.js';
import { type FactsAt, tensorFrom } from '../values/input/tensor-facts.js';
import { DTYPE_INFO } from '../values/tensor/dtypes.js';
import { KeptTensor } from '../values/tensor/kept.js';
import type { Tensor } from '../values/tensor/tensor.js';
import { disposeKept } from '../values/tree/kept-in.js';
import type { Value } from '../values/tree/value.js';
import type { Layout, Row } from './row-store.js';

export interface StepArguments {
  readonly tokens: Tensor;
  readonly positions: Tensor;
  readonly mask: Tensor;
  readonly cache: KeptTensor[];
  /** Its mask comes last. */
  readonly memory: KeptTensor[];
}

const PARAMETERS = ['tokens', 'positions', 'mask', 'cache'];
const ENCODED_PARAMETERS = ['memory', 'memory_mask'];
const WHOLE_RESULT = [[]];

function misfit(problem: string): TorchError {
  const fix = 'Make the file with libtorch-node export, or see "A decoder of your own" in docs/generation.md.';
  return new TorchError('ERR_TORCH_ARGUMENT', `This model cannot generate: ${problem}. ${fix}`);
}

function layoutOf(known: FactsAt, path: string, { dtype: castTo }: Invoker, mustGrow: boolean): Layout {
  const { dtype, shape } = tensorFrom(known?.values);
  if (!dtype || !shape) throw misfit(`the dtype and shape of ${path} are not known`);
  const axes = [...shape.keys()].filter((axis) => axis > 0 && shape[axis] === -1);
  if (shape[0] !== -1 || axes.length > 1 || (mustGrow && axes.length === 0)) {
    throw misfit(`${path} must be dynamic in its rows, on axis 0, and in its tokens, on one other axis`);
  }
  return { dtype: castTo && DTYPE_INFO[dtype].category === 'float' ? castTo : dtype, shape, axis: axes[0] };
}

/** One copy of the model. */
export class Decoder {
  readonly cacheLayouts: readonly Layout[];
  /** Empty without an encoder. */
  readonly memoryLayouts: readonly Layout[];
  readonly encoder: Invoker | undefined;
  /** Undefined where the file does not say. */
  readonly vocabularySize: number | undefined;
  readonly #step: Invoker;

  constructor(model: Model, copy: number) {
    const method = model.method('forward');
    const step = Method.invokerOf(method).copies[copy] as Invoker;
    const names = step.signature.parameters.map(({ name }) => name);
    const hasEncoder = names.includes('memory');
    const wanted = hasEncoder ? [...PARAMETERS, ...ENCODED_PARAMETERS] : PARAMETERS;
    if (names.length !== wanted.length || !wanted.every((name) => names.includes(name))) {
      throw misfit(`its forward takes (${names.join(', ')}), and a step takes (${wanted.join(', ')})`);
    }
    if (hasEncoder && !model.methods.includes('encode')) throw misfit('its step takes a memory, and it has no encode');
    this.encoder = hasEncoder ? Method.invokerOf(model.method('encode')).copies[copy] : undefined;
    if (step.stateful || this.encoder?.stateful) throw misfit('it writes attributes, which its callers would share');

    const known = matchFactsOf(method);
    const listed = (name: string, mustGrow: boolean) =>
      itemsAt(known.step(name)).map((item, index) => layoutOf(item, `${name}[${index}]`, step, mustGrow));
    this.cacheLayouts = listed('cache', true);
    this.memoryLayouts = hasEncoder
      ? [...listed('memory', false), layoutOf(known.step('memory_mask'), 'memory_mask', step, false)]
      : [];
    const size = tensorFrom(known.step('result')?.values).shape?.at(-1);
    this.vocabularySize = size === -1 ? undefined : size;
    this.#step = step;
  }

  get device(): string {
    return this.#step.device;
  }

  get maxRows(): number {
    return this.#step.maxRows;
  }

  /** The caller owns the row's tensors. */
  async encode(inputs: readonly Value[]): Promise<Row> {
    const encoder = this.encoder as Invoker;
    encoder.assertOpen();
    const result = await encoder.run(inputs, undefined, { kept: WHOLE_RESULT });
    const { memory, memory_mask: mask } = Object(result) as { memory?: unknown; memory_mask?: unknown };
    const tensors = Array.isArray(memory) ? [...memory, mask] : [];
    const length = (mask instanceof KeptTensor && mask.shape[1]) || 0;
    const fits = ({ shape, axis }: Layout, index: number) =>
      tensors[index] instanceof KeptTensor &&
      String(tensors[index].shape) === String(shape.map((size, at) => (at === 0 ? 1 : at === axis ? length : size)));
    if (tensors.length === this.memoryLayouts.length && this.memoryLayouts.every(fits)) return { tensors, length };
    disposeKept(result);
    if (mask instanceof KeptTensor && mask.shape[0] !== 1) {
      const problem = `it has ${mask.shape[0]} rows, and a generation reads one. Generate once for each.`;
      throw new TorchError('ERR_TORCH_ARGUMENT', `options.inputs: ${problem}`);
    }
    throw misfit('encode must give the memory and the memory_mask that its step takes');
  }

  /** Writes the new columns of the cache. The caller owns the logits. */
  async step({ cache, memory, ...plain }: StepArguments): Promise<KeptTensor> {
    this.#step.assertOpen();
    const byName: Record<string, Tensor | Tensor[] | undefined> = {
      ...plain,
      cache,
      memory: memory.slice(0, -1),
      memory_mask: memory.at(-1),
    };
    const { parameters } = this.#step.signature;
    const args = parameters.map(({ name, type }): Value => {
      const value = byName[name] as Tensor | Tensor[];
      // An archive's lists have a fixed length, and so are tuples.
      return Array.isArray(value) ? { kind: type.kind === 'tuple' ? 'tuple' : 'list', items: value } : value;
    });
    const position = parameters.findIndex(({ name }) => name === 'cache');
    const logits = await this.#step.run(args, undefined, { kind: 'inPlace', position, kept: WHOLE_RESULT });
    if (logits instanceof KeptTensor && logits.shape.length === 2 && logits.shape[0] === plain.tokens.shape[0]) {
      return logits;
    }
    const found = describeValue(logits);
    disposeKept(logits);
    throw misfit(`its step must give the last token's logits, as [rows, vocabulary], and gave ${found}`);
  }
}
