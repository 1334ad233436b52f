import { TorchError } from '../support/errors.js';
import type { Handle } from '../support/handles.js';
import { setOwn } from '../support/objects.js';
import { DTYPE_INFO, DTYPES, type DType, elementCount, type TensorData } from '../values/tensor/dtypes.js';
import { ResidentTensor } from '../values/tensor/resident.js';
import { Tensor } from '../values/tensor/tensor.js';
import { ScriptObject } from '../values/tree/script-object.js';
import type { Attachments } from './addon.js';
import { Tag } from './tags.js';
import { sharedTape, Tape } from './tape.js';

/**
 * A cache of recent keys. A model returns the same keys on every call, and V8 sets a property much faster with a string
 * that it has already interned.
 */
const recentKeys: string[] = new Array(4096).fill('');
const MAX_CACHED_KEY = 64;

class Reader {
  readonly #tape: Tape;
  readonly #attachments: Attachments;
  readonly #owner: object | undefined;
  #position = 1;
  /** Each part of a group's result numbers its attachments from 0. */
  #firstAttachment = 0;

  constructor(attachments: Attachments, owner: object | undefined) {
    // The first word says whether the value outgrew the shared tape and came as the last attachment.
    this.#tape = sharedTape.words[0] === 0 ? sharedTape : new Tape(attachments.at(-1) as ArrayBuffer);
    this.#attachments = attachments;
    this.#owner = owner;
  }

  value(): unknown {
    const tag = this.#word();
    switch (tag) {
      case Tag.InlineTensor:
      case Tag.BufferTensor:
      case Tag.DeviceTensor:
      case Tag.ResidentTensor:
        return this.#tensor(tag);
      case Tag.None:
        return null;
      case Tag.Bool:
        return this.#word() !== 0;
      case Tag.Number:
        return this.#word();
      case Tag.Int:
        return this.#tape.ints[this.#position++];
      case Tag.String:
        return this.#text();
      case Tag.Bytes: {
        const length = this.#word();
        const start = this.#skip(length);
        // Slice first, because a small copy by Buffer.from would share a pooled buffer with unrelated data.
        return Buffer.from(this.#tape.buffer.slice(start, start + length));
      }
      case Tag.List: {
        const items: unknown[] = [];
        for (let left = this.#word(); left > 0; left--) items.push(this.value());
        return items;
      }
      case Tag.Record: {
        const record: Record<string, unknown> = {};
        for (let left = this.#word(); left > 0; left--) setOwn(record, this.#key(), this.value());
        return record;
      }
      case Tag.Dict: {
        const map = new Map<unknown, unknown>();
        for (let left = this.#word(); left > 0; left--) map.set(this.value(), this.value());
        return map;
      }
      case Tag.Complex:
        return { re: this.#word(), im: this.#word() };
      case Tag.Object: {
        const handle = this.#attachment() as Handle<'object'>;
        const origin = { owner: this.#owner, className: this.#text() };
        return new ScriptObject(handle, origin, this.value() as string[], this.value() as Record<string, unknown>);
      }
      case Tag.Handle:
        return this.#attachment();
      case Tag.Part:
        this.#firstAttachment = this.#word();
        return this.value();
      default:
        throw new TorchError('ERR_TORCH_RUNTIME', 'The addon does not match this package. Install the package again.');
    }
  }

  #word(): number {
    return this.#tape.words[this.#position++] as number;
  }

  #attachment(): Attachments[number] {
    return this.#attachments[this.#firstAttachment + this.#word()] as Attachments[number];
  }

  /** Skips `length` bytes, and returns their offset. */
  #skip(length: number): number {
    const start = this.#position * 8;
    this.#position += Math.ceil(length / 8);
    return start;
  }

  #text(): string {
    const length = this.#word();
    const start = this.#skip(length);
    return this.#tape.bytes.toString('utf8', start, start + length);
  }

  #key(): string {
    const { bytes, words } = this.#tape;
    const length = (words[this.#position] as number) | 0;
    if (length > MAX_CACHED_KEY) return this.#text();
    const start = (this.#position + 1) * 8;
    let hash = 0;
    for (let index = 0; index < length; index++) hash = (hash * 31 + (bytes[start + index] as number)) | 0;
    const slot = hash & (recentKeys.length - 1);
    const cached = recentKeys[slot] as string;
    let same = cached.length === length;
    for (let index = 0; same && index < length; index++) same = cached.charCodeAt(index) === bytes[start + index];
    if (same) {
      this.#position += 1 + Math.ceil(length / 8);
      return cached;
    }
    const key = this.#text();
    // Only ASCII keys are cached, because the comparison above matches bytes against characters.
    if (key.length === length) recentKeys[slot] = key;
    return key;
  }

  #tensor(tag: number): Tensor {
    const code = this.#word();
    const dtype = DTYPES[code] as DType;
    const shape: number[] = [];
    for (let left = this.#word(); left > 0; left--) {
      // A size read from a float64 array would otherwise stay a heap number.
      const size = this.#word();
      shape.push(size < 2 ** 30 ? size | 0 : size);
    }
    const { Data, width } = DTYPE_INFO[dtype];
    if (tag === Tag.DeviceTensor) {
      return new Tensor(dtype, shape, undefined, this.#text(), this.#attachment() as Handle<'tensor'>);
    }
    if (tag === Tag.ResidentTensor) return new ResidentTensor(dtype, shape, this.#attachment() as Handle<'tensor'>);
    if (tag === Tag.BufferTensor) {
      const buffer = this.#attachment() as ArrayBuffer;
      return new Tensor(dtype, shape, new Data(buffer), 'cpu', buffer);
    }
    const length = elementCount(shape) * width;
    const start = this.#skip(length * Data.BYTES_PER_ELEMENT) / Data.BYTES_PER_ELEMENT;
    return new Tensor(dtype, shape, (this.#tape.views[code] as TensorData).slice(start, start + length));
  }
}

const NO_ATTACHMENTS: Attachments = [];

/** Builds the value that the addon left on the tape. `owner` is the model that class instances belong to. */
export function readValue(attachments: Attachments | undefined, owner: object | undefined): unknown {
  try {
    return new Reader(attachments ?? NO_ATTACHMENTS, owner).value();
  } catch (cause) {
    if (cause instanceof TorchError) throw cause;
    throw new TorchError(
      'ERR_TORCH_OUT_OF_MEMORY',
      'The result is too large for Node. Return less of it, or use a newer Node.',
      { cause },
    );
  }
}
