import { DTYPE_INFO, DTYPES, type TensorData } from '../values/tensor/dtypes.js';

/** One buffer, with a typed view for each kind of element. */
export class Tape {
  readonly words: Float64Array;
  readonly ints: BigInt64Array;
  readonly bytes: Buffer;
  /** By dtype code. */
  readonly views: readonly TensorData[];

  constructor(readonly buffer: ArrayBuffer) {
    this.words = new Float64Array(buffer);
    this.ints = new BigInt64Array(buffer);
    this.bytes = Buffer.from(buffer);
    this.views = DTYPES.map((dtype) => new DTYPE_INFO[dtype].Data(buffer));
  }
}

/** The tape for every call of this thread, in both directions. Each side reads it before the other writes again. */
export const sharedTape = new Tape(new ArrayBuffer(256 * 1024));
