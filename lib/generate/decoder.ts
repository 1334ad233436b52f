// A model whose methods have the step signature of docs/generation.md.
import { Failed, type GroupRequest } from '../batching/settings/target.js';
import type { Sample, SampleRequest } from '../bridge/sampler.js';
import type { Invoker } from '../model/core/invoker.js';
import { Method } from '../model/method.js';
import { itemsAt, matchFactsOf } from '../model/method-facts.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { sameItems } from '../support/objects.js';
import { type FactsAt, tensorFrom } from '../values/input/tensor-facts.js';
import { DTYPE_INFO, type DType } from '../values/tensor/dtypes.js';
import { ResidentTensor } from '../values/tensor/resident.js';
import { Tensor } from '../values/tensor/tensor.js';
import { disposeResident } from '../values/tree/resident-in.js';
import type { Assembly, Value } from '../values/tree/value.js';
import { type KvCache, type Layout, shapeOf } from './kv-cache.js';

/** What one sequence gives to a step. */
export interface StepInput {
  readonly tokens: readonly number[];
  readonly cache: KvCache;
  /** The encoder's output, with its mask last. */
  readonly memory: readonly ResidentTensor[];
  /** The length of the text that these tokens are read as part of. */
  readonly textLength: number;
  /** Undefined where the prompt goes on. */
  readonly sample: SampleRequest | undefined;
}

export interface StepOutput {
  /** Null if none was asked for, or if the logits are not finite. */
  readonly sample: Sample | null;
  /** The caller owns these. */
  readonly state: readonly ResidentTensor[];
}

const REQUIRED = ['tokens', 'positions', 'mask', 'cache'];
const OPTIONAL = ['state', 'length'];
const ENCODED = ['memory', 'memory_mask'];

function misfit(problem: string): TorchError {
  const fix = 'Make the file with libtorch-node export, or see "A decoder of your own" in docs/generation.md.';
  return new TorchError('ERR_TORCH_ARGUMENT', `This model cannot generate: ${problem}. ${fix}`);
}

/** `tokenAxes` is how many dynamic axes it may have besides its rows. */
function layoutOf(known: FactsAt, path: string, { dtype: castTo }: Invoker, tokenAxes: readonly number[]): Layout {
  const { dtype, shape } = tensorFrom(known?.values);
  if (!dtype || !shape) throw misfit(`the dtype and shape of ${path} are not known`);
  const axes = [...shape.keys()].filter((axis) => axis > 0 && shape[axis] === -1);
  if (Math.abs(shape[0] ?? 0) !== 1 || !tokenAxes.includes(axes.length)) {
    const others = tokenAxes.includes(1) ? 'its tokens on the only other dynamic axis' : 'no other dynamic axis';
    throw misfit(`${path} must have its rows on axis 0, and ${others}`);
  }
  const stored = castTo && DTYPE_INFO[dtype].category === 'float' ? castTo : dtype;
  return { dtype: stored, shape: shape.map(Math.abs), axis: axes[0] };
}

const integers = (values: readonly number[], shape = [1, values.length]) =>
  new Tensor('int64', shape, BigInt64Array.from(values, BigInt));

/** The addon fills it, so its size costs the event loop nothing. */
const filled = (dtype: DType, shape: readonly number[], fill: number): Assembly => ({
  kind: 'assembly',
  dtype,
  shape: [...shape],
  fill,
  parts: [],
});

const fitsLayouts = (tensors: unknown, layouts: readonly Layout[], columns: number): tensors is ResidentTensor[] =>
  Array.isArray(tensors) &&
  tensors.length === layouts.length &&
  layouts.every(
    (each, at) => tensors[at] instanceof ResidentTensor && sameItems(tensors[at].shape, shapeOf(each, columns)),
  );

/** One copy of the model. */
export class Decoder {
  readonly cacheLayouts: readonly Layout[];
  readonly stateLayouts: readonly Layout[];
  readonly encoder: Invoker | undefined;
  /** Infinite where the file does not say. */
  readonly vocabularySize: number;
  readonly #memoryLayouts: readonly Layout[];
  readonly #step: Invoker;

  constructor(model: Model, copy: number) {
    const method = model.method('forward');
    const step = Method.invokerOf(method).copies[copy] as Invoker;
    const names = step.signature.parameters.map(({ name }) => name);
    const hasEncoder = names.includes('memory');
    const wanted = hasEncoder ? [...REQUIRED, ...ENCODED] : REQUIRED;
    const others = names.filter((name) => !OPTIONAL.includes(name));
    if (others.length !== wanted.length || !wanted.every((name) => others.includes(name))) {
      throw misfit(`its forward takes (${names.join(', ')}), and a step takes (${wanted.join(', ')})`);
    }
    if (hasEncoder && !model.methods.includes('encode')) throw misfit('its step takes a memory, and it has no encode');
    this.encoder = hasEncoder ? Method.invokerOf(model.method('encode')).copies[copy] : undefined;
    if (step.stateful || this.encoder?.stateful) throw misfit('it writes attributes, which its callers would share');

    const known = matchFactsOf(method);
    const listed = (name: string, tokenAxes: number[]) =>
      names.includes(name)
        ? itemsAt(known.step(name)).map((item, index) => layoutOf(item, `${name}[${index}]`, step, tokenAxes))
        : [];
    this.cacheLayouts = listed('cache', [1]);
    this.stateLayouts = listed('state', [0]);
    const mask = hasEncoder ? [layoutOf(known.step('memory_mask'), 'memory_mask', step, [0, 1])] : [];
    this.#memoryLayouts = [...listed('memory', [0, 1]), ...mask];
    const logits = names.includes('state') ? known.step('result')?.step(0) : known.step('result');
    const size = tensorFrom(logits?.values).shape?.at(-1) ?? -1;
    this.vocabularySize = size === -1 ? Infinity : size;
    this.#step = step;
  }

  get device(): string {
    return this.#step.device;
  }

  /** The memory, with its mask last. The caller owns it. */
  async encode(inputs: readonly Value[]): Promise<ResidentTensor[]> {
    const encoder = this.encoder as Invoker;
    encoder.assertOpen();
    const result = await encoder.run(inputs, undefined, { resident: [[]] });
    const { memory, memory_mask: mask } = Object(result) as { memory?: unknown; memory_mask?: unknown };
    const tensors = Array.isArray(memory) ? [...memory, mask] : [];
    const [rows, columns = 0] = mask instanceof ResidentTensor ? mask.shape : [1];
    if (fitsLayouts(tensors, this.#memoryLayouts, columns)) return tensors;
    disposeResident(result);
    if (rows === 1) throw misfit('encode must give the memory and the memory_mask that its step takes');
    const problem = `it has ${rows} rows, and a generation reads one. Generate once for each.`;
    throw new TorchError('ERR_TORCH_ARGUMENT', `options.inputs: ${problem}`);
  }

  /** Each sequence is a request of one row, and lockstep shares the layers among them. It never rejects. */
  async step(inputs: readonly StepInput[]): Promise<(StepOutput | Failed)[]> {
    try {
      this.#step.assertOpen();
      const outcomes = await this.#step.runGroup(inputs.map((input) => this.#requestFor(input)));
      return outcomes.map((outcome) => (outcome instanceof Failed ? outcome : this.#outputOf(outcome as unknown[])));
    } catch (error) {
      return inputs.map(() => new Failed(error));
    }
  }

  #requestFor({ tokens, cache, memory, textLength, sample }: StepInput): GroupRequest {
    const start = cache.tokens.length;
    const byName: Record<string, Value | readonly Value[] | undefined> = {
      tokens: integers(tokens),
      positions: integers(tokens.map((_, index) => start + index)),
      mask: filled('int64', [1, start + tokens.length], 1),
      cache: cache.window(tokens.length),
      state: start > 0 ? cache.state : this.stateLayouts.map(({ dtype, shape }) => filled(dtype, shape, 0)),
      length: integers([textLength], [1]),
      memory: memory.slice(0, -1),
      memory_mask: memory.at(-1),
    };
    const { parameters } = this.#step.signature;
    const args = parameters.map(({ name, type }): Value => {
      const value = byName[name];
      // An archive's lists have a fixed length, so its signature has them as tuples.
      return Array.isArray(value) ? { kind: type.kind === 'tuple' ? 'tuple' : 'list', items: value } : (value as Value);
    });
    const position = parameters.findIndex(({ name }) => name === 'cache');
    return { args, options: { kind: 'decoder', cache: position, sample }, signal: undefined };
  }

  #outputOf([sample, given]: unknown[]): StepOutput | Failed {
    const state = given ?? [];
    if (fitsLayouts(state, this.stateLayouts, 1)) return { sample: sample as Sample | null, state };
    disposeResident(state);
    return new Failed(misfit('a step with a state must give its logits and the new state, and any other its logits'));
  }
}
