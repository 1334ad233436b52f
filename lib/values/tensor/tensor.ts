import { type InspectOptions, inspect } from 'node:util';
import { TorchError } from '../../support/errors.js';
import type { Handle } from '../../support/handles.js';
import { MAX_PLAIN_ELEMENTS } from '../../support/limits.js';
import { formatShape } from '../../support/text.js';
import { backend } from './backend.js';
import { DTYPE_INFO, type DType, type DTypeInfo, elementCount, type TensorData } from './dtypes.js';
import { type Element, elementReader } from './elements.js';
import { elementToJson, type JsonElement } from './json.js';
import type { TensorMethods } from './methods.js';
import type { DataOf, ElementOf, Inferred } from './narrowing.js';

export type NestedArray<T> = T | NestedArray<T>[];

export interface TensorJson {
  dtype: DType;
  shape: number[];
  data: JsonElement[];
}

const SHOWN_ELEMENTS = 8;

/** @internal The `device` of every ResidentTensor, whichever device holds its memory. */
export const RESIDENT_DEVICE = 'resident';

declare const dtypeMark: unique symbol;

export interface Tensor<D extends DType = DType>
  extends TensorMethods<Tensor, Tensor<Inferred<'int64'>>, Tensor<Inferred<'bool'>>> {
  /**
   * Never present at run time. It makes the compiler compare two tensor types by their members, such as `data`, so that
   * `Tensor<'float32'>` accepts an inferred float32 tensor and no other.
   */
  readonly [dtypeMark]?: `${D['length']}`;
}

/** A dense, row-major tensor. Make one with `tensor()`. `Tensor<'float32'>` narrows `data`, `item()` and `toArray()`. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: lib/ops/methods.ts adds the methods that are declared above
export class Tensor<D extends DType = DType> {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly device: string;
  /** The elements of a CPU tensor, flat. float16 and bfloat16 are raw bits; complex numbers are pairs. */
  declare readonly data: DataOf<D>;
  /** The owner of any native memory: a device tensor's handle, or a large result's buffer. */
  #native: Handle<'tensor'> | ArrayBufferLike | undefined;
  #disposed = false;

  /** @internal Takes `shape` and `data` as they are, without a copy or a check. */
  constructor(
    dtype: DType,
    shape: readonly number[],
    data: TensorData | undefined,
    device = 'cpu',
    native: Handle<'tensor'> | ArrayBufferLike | undefined = undefined,
  ) {
    if (!Array.isArray(shape) || typeof dtype !== 'string' || (data ?? native) === undefined) {
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Make a Tensor with tensor(data, shape, dtype).');
    }
    this.dtype = dtype;
    this.shape = shape;
    this.device = device;
    this.#native = native;
    // An own property, so that deep equality and structuredClone see the elements.
    if (data) this.data = data as DataOf<D>;
    else if (device !== RESIDENT_DEVICE) withholdData(this, () => onDeviceError(device));
  }

  /** @internal Unlike instanceof, this is false for an object that merely has Tensor's prototype. */
  static isTensor(value: unknown): value is Tensor {
    return typeof value === 'object' && value !== null && #disposed in value;
  }

  /** @internal The handle of a device tensor; undefined on the CPU. Throws for a tensor that cannot be read. */
  static handleOf(tensor: Tensor): Handle<'tensor'> | undefined {
    if (!Tensor.isTensor(tensor)) throw foreignThisError();
    if (tensor.#disposed) throw disposedError();
    if (tensor.device !== 'cpu') return tensor.#native as Handle<'tensor'>;
    const info: DTypeInfo | undefined = DTYPE_INFO[tensor.dtype];
    if (!info?.Data || !(tensor.data instanceof info.Data)) {
      throw new TorchError('ERR_TORCH_ARGUMENT', "This Tensor's dtype or data was replaced. Make a new tensor.");
    }
    if (tensor.data.length !== elementCount(tensor.shape) * info.width) {
      throw new TorchError(
        'ERR_TORCH_ARGUMENT',
        `This Tensor of shape ${formatShape(tensor.shape)} holds ${tensor.data.length} values: ` +
          'its buffer was transferred or resized. Make a new tensor.',
      );
    }
    return undefined;
  }

  /** The elements, decoded and nested by shape. A 0-d tensor gives its one element. */
  toArray<T = NestedArray<ElementOf<D>>>(): T {
    const read = readerOf(this, true);
    let next = 0;
    const build = (axis: number): NestedArray<Element> => {
      const size = this.shape[axis];
      if (size === undefined) return read(next++);
      const items: NestedArray<Element>[] = [];
      for (let index = 0; index < size; index++) items.push(build(axis + 1));
      return items;
    };
    return build(0) as T;
  }

  /** The value of a one-element tensor. */
  item<T = ElementOf<D>>(): T {
    const read = readerOf(this, false);
    if (elementCount(this.shape) === 1) return read(0) as T;
    throw new TorchError(
      'ERR_TORCH_ARGUMENT',
      `item() needs one element, and the shape is ${formatShape(this.shape)}. Use toArray() or data.`,
    );
  }

  toJSON(): TensorJson {
    const read = readerOf(this, true);
    const data = Array.from({ length: elementCount(this.shape) }, (_, index) => elementToJson(read(index)));
    return { dtype: this.dtype, shape: [...this.shape], data };
  }

  /** A copy on another device or of another dtype, converted as PyTorch's `to` does. */
  to<To extends DType>(options: { device?: string; dtype: To }): Promise<Tensor<Inferred<To>>>;
  to(options: { device?: string; dtype?: undefined }): Promise<this>;
  to(options: { device?: string; dtype?: DType }): Promise<Tensor>;
  to(options: { device?: string; dtype?: DType }): Promise<Tensor> {
    return backend.convert(this, options) as Promise<Tensor>;
  }

  /** Frees the memory now. Without it, the garbage collector does. */
  dispose(): void {
    if (!Tensor.isTensor(this)) throw foreignThisError();
    if (this.#disposed) return;
    this.#disposed = true;
    withholdData(this, disposedError);
    if (this.#native) backend.release(this.#native);
    this.#native = undefined;
  }

  [Symbol.dispose](): void {
    Tensor.prototype.dispose.call(this);
  }

  [inspect.custom](_depth: number, options: InspectOptions): string {
    if (!Tensor.isTensor(this)) return 'Tensor';
    const head = `Tensor(${this.dtype} ${formatShape(this.shape)}`;
    if (this.#disposed) return `${head}, disposed)`;
    if (this.device !== 'cpu') return `${head} on ${this.device})`;
    const count = this.data.length / DTYPE_INFO[this.dtype].width;
    const read = elementReader(this.dtype, this.data);
    const shown = Array.from({ length: Math.min(count, SHOWN_ELEMENTS) }, (_, index) => {
      const element = read(index);
      const rounds = typeof element === 'number' && !Number.isInteger(element);
      return inspect(rounds ? Number(element.toPrecision(5)) : element, { colors: options.colors ?? false });
    });
    return `${head}) [${shown.join(', ')}${count > shown.length ? ', …' : ''}]`;
  }
}

function readerOf(tensor: Tensor, buildsArrays: boolean): (index: number) => Element {
  Tensor.handleOf(tensor);
  // An empty tensor can still have a huge leading axis, each row of which becomes an array.
  const emptyAxis = tensor.shape.indexOf(0);
  const entries = elementCount(emptyAxis < 0 ? tensor.shape : tensor.shape.slice(0, emptyAxis));
  if (buildsArrays && entries > MAX_PLAIN_ELEMENTS / 2) {
    throw new TorchError('ERR_TORCH_ARGUMENT', `${entries} entries are too many for plain arrays. Use data.`);
  }
  return elementReader(tensor.dtype, tensor.data);
}

function withholdData(tensor: Tensor, error: () => TorchError): void {
  // Reflect.defineProperty does not throw if the caller has frozen the tensor.
  Reflect.defineProperty(tensor, 'data', {
    configurable: true,
    enumerable: false,
    get() {
      throw error();
    },
  });
}

function onDeviceError(device: string): TorchError {
  return new TorchError(
    'ERR_TORCH_DEVICE',
    `This Tensor is on ${device}. Read \`await tensor.to({ device: 'cpu' })\`.`,
  );
}

function disposedError(): TorchError {
  return new TorchError('ERR_TORCH_DISPOSED', 'This Tensor was disposed.');
}

function foreignThisError(): TorchError {
  return new TorchError('ERR_TORCH_ARGUMENT', 'Call this method on a Tensor, as in tensor.toArray().');
}
