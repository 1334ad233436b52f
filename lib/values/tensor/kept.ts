import type { Handle } from '../../support/handles.js';
import { backend } from './backend.js';
import type { DType } from './dtypes.js';
import { KEPT_DEVICE, Tensor } from './tensor.js';

/** A tensor whose elements stay in native memory, and that no user sees. Those that a sequence carries are never written. */
export class KeptTensor extends Tensor {
  readonly #handle: Handle<'tensor'>;
  #owners = 1;

  constructor(
    dtype: DType,
    shape: readonly number[],
    handle: Handle<'tensor'>,
    /** A block of another kept tensor has no memory of its own, and can be used for as long as its source can. */
    readonly origin: { readonly source: KeptTensor; readonly offsets: readonly number[] } | undefined = undefined,
  ) {
    super(dtype, shape, undefined, KEPT_DEVICE, handle);
    this.#handle = handle;
  }

  /** The block of these sizes that starts at these offsets. The inference thread cuts it out when it is used. */
  cut(offsets: readonly number[], sizes: readonly number[]): KeptTensor {
    return new KeptTensor(this.dtype, sizes, this.#handle, { source: this, offsets });
  }

  /** Adds an owner, who must dispose of it too. */
  retain(): this {
    this.#owners++;
    return this;
  }

  override dispose(): void {
    if (--this.#owners === 0 && !this.origin) backend.release(this.#handle);
  }
}
