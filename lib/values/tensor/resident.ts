import type { Handle } from '../../support/handles.js';
import { backend } from './backend.js';
import type { DType } from './dtypes.js';
import { RESIDENT_DEVICE, Tensor } from './tensor.js';

/** An internal tensor whose elements stay in native memory. One that holds a sequence's state is never written. */
export class ResidentTensor extends Tensor {
  readonly #handle: Handle<'tensor'>;
  #owners = 1;

  constructor(
    dtype: DType,
    shape: readonly number[],
    handle: Handle<'tensor'>,
    /** Set for a slice of another ResidentTensor. A slice owns no memory, and is valid for as long as its source is. */
    readonly origin: { readonly source: ResidentTensor; readonly offsets: readonly number[] } | undefined = undefined,
  ) {
    super(dtype, shape, undefined, RESIDENT_DEVICE, handle);
    this.#handle = handle;
  }

  /** The slice of `sizes` that starts at `offsets`. It is lazy: the inference thread takes the slice on use. */
  cut(offsets: readonly number[], sizes: readonly number[]): ResidentTensor {
    return new ResidentTensor(this.dtype, sizes, this.#handle, { source: this, offsets });
  }

  /** Adds a reference, which needs a `dispose()` of its own. */
  retain(): this {
    this.#owners++;
    return this;
  }

  override dispose(): void {
    if (--this.#owners === 0 && !this.origin) backend.release(this.#handle);
  }
}
