import type { Handle } from '../../support/handles.js';
import { backend } from './backend.js';
import type { DType } from './dtypes.js';
import { KEPT_DEVICE, Tensor } from './tensor.js';

/**
 * How the inference thread is to make one kept tensor from another. A cut is one request's block of a merged state.
 * The rest are the changes by which lib/batching/plans/probes.ts makes up requests.
 */
export type Derivation =
  | { readonly kind: 'cut'; readonly offsets: readonly number[]; readonly sizes: readonly number[] }
  | { readonly kind: 'scale'; readonly factor: number; readonly dropsSigns: boolean }
  | { readonly kind: 'halve' | 'zero' };

let lastDerived = 0;

/** A tensor whose elements stay in native memory, and that no user sees. Those of a sequence's state are never written. */
export class KeptTensor extends Tensor {
  /** Equal only for tensors with equal elements. */
  identity: number | string;
  readonly #handle: Handle<'tensor'>;
  #owners = 1;

  constructor(
    dtype: DType,
    shape: readonly number[],
    handle: Handle<'tensor'>,
    /** The addon's number for it. */
    readonly serial: number,
    /** A derived tensor has no memory yet, and can be used for as long as its source can. */
    readonly origin: { readonly source: KeptTensor; readonly derivation: Derivation } | undefined = undefined,
  ) {
    super(dtype, shape, undefined, KEPT_DEVICE, handle);
    this.identity = serial;
    this.#handle = handle;
  }

  derive(derivation: Derivation, shape = this.shape): KeptTensor {
    return new KeptTensor(this.dtype, shape, this.#handle, --lastDerived, { source: this, derivation });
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
