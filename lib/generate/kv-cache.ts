import { makeResident, overwrite } from '../bridge/resident.js';
import { commonPrefixLength } from '../support/objects.js';
import { DTYPE_INFO, type DType, elementCount } from '../values/tensor/dtypes.js';
import type { ResidentTensor } from '../values/tensor/resident.js';
import type { Assembly } from '../values/tree/value.js';

/** One tensor of a cache. `shape` is that of one row with one column, and the columns, which are tokens, are on `axis`. */
export interface Layout {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly axis: number | undefined;
}

export const shapeOf = ({ shape, axis }: Layout, columns: number): number[] =>
  shape.map((size, index) => (index === axis ? columns : size));

export const bytesOf = (tensors: readonly Pick<Layout, 'dtype' | 'shape'>[]): number =>
  tensors.reduce((sum, { dtype, shape }) => sum + elementCount(shape) * DTYPE_INFO[dtype].Data.BYTES_PER_ELEMENT, 0);

/** What the model keeps of one text, in native memory. A step writes its new columns in place. */
export class KvCache {
  /** The tokens that the model has read. */
  tokens: number[] = [];
  /** The recurrent state after them, where the model has one. It is never written, so caches can share it. */
  state: readonly ResidentTensor[] = [];
  /** Whether any were read as part of a text that is longer than the manifest's `unscaledLength`. */
  isScaled = false;
  /** Whether the logits after its last token were seen to be finite. A NaN spreads to earlier tokens of its chunk. */
  isFinite = false;
  capacity = 0;
  #tensors: ResidentTensor[] = [];

  constructor(
    private readonly layouts: readonly Layout[],
    private readonly device: string,
  ) {}

  get bytes(): number {
    return bytesOf(this.#tensors) + bytesOf(this.state);
  }

  /** Views of the columns in use, and of `added` more for a step to write. */
  window(added: number): ResidentTensor[] {
    return this.#columns(0, this.tokens.length + added);
  }

  /** Records the tokens that a step has read, and takes over its new state. */
  advance(tokens: readonly number[], state: readonly ResidentTensor[]): void {
    for (const token of tokens) this.tokens.push(token);
    this.#setState(state);
  }

  /** Makes this a cache of `capacity` columns that holds the first `length` tokens of `source`, which may be itself. */
  async assign(capacity: number, source: KvCache = this, length = source.tokens.length): Promise<void> {
    if (source === this && capacity === this.capacity) return;
    const tokens = source.tokens.slice(0, length);
    const state = source.state.map((tensor) => tensor.retain());
    this.#setState(state);
    if (capacity === this.capacity) {
      // Beams differ only in their last tokens.
      const same = commonPrefixLength(tokens, this.tokens);
      await overwrite(this.#columns(same, length), source.#columns(same, length), this.device);
    } else {
      const parts = length > 0 ? source.#columns(0, length) : [];
      const assemblies = this.layouts.map((layout, index): Assembly => {
        const shape = shapeOf(layout, capacity);
        const tensor = parts[index];
        const offsets = shape.map(() => 0);
        return { kind: 'assembly', dtype: layout.dtype, shape, fill: 0, parts: tensor ? [{ tensor, offsets }] : [] };
      });
      this.#setTensors(await makeResident(assemblies, this.device), capacity);
    }
    this.tokens = tokens;
    this.isScaled = source.isScaled;
    this.isFinite = source.isFinite;
  }

  /** Frees the memory. The cache is then empty, and can be used again. */
  clear(): void {
    this.#setTensors([], 0);
    this.#setState([]);
    this.tokens = [];
    this.isScaled = false;
  }

  #columns(from: number, to: number): ResidentTensor[] {
    return this.#tensors.map((tensor, index) => {
      const layout = this.layouts[index] as Layout;
      const offsets = layout.shape.map((_, axis) => (axis === layout.axis ? from : 0));
      return tensor.cut(offsets, shapeOf(layout, to - from));
    });
  }

  #setTensors(tensors: ResidentTensor[], capacity: number): void {
    for (const tensor of this.#tensors) tensor.dispose();
    this.#tensors = tensors;
    this.capacity = capacity;
  }

  #setState(state: readonly ResidentTensor[]): void {
    for (const tensor of this.state) tensor.dispose();
    this.state = state;
  }
}
