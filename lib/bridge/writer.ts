import { TorchError } from '../support/errors.js';
import { DTYPE_INFO, type DType, type TensorData } from '../values/tensor/dtypes.js';
import { ResidentTensor } from '../values/tensor/resident.js';
import { Tensor } from '../values/tensor/tensor.js';
import { ScriptObject } from '../values/tree/script-object.js';
import type { Value } from '../values/tree/value.js';
import type { Attachments } from './addon.js';
import { MAX_INLINE_BYTES, Tag } from './tags.js';
import { sharedTape, Tape } from './tape.js';

export interface Written {
  /** Set only if the values did not fit on the shared tape. */
  tape: ArrayBuffer | undefined;
  attachments: Attachments | undefined;
}

/** Text longer than this is written by Buffer.write, which then costs less than a loop. */
const SHORT_TEXT = 32;

type Request = { readonly args: readonly Value[] };

class Writer {
  tape = sharedTape;
  attachments: Attachments | undefined = undefined;
  // The first word will hold the number of words in use.
  #position = 1;
  /** Each request of a group numbers its attachments from 0. */
  #firstAttachment = 0;

  values(values: readonly Value[]): void {
    this.#word(values.length);
    for (const value of values) this.#value(value);
    this.tape.words[0] = this.#position;
  }

  /** native/engine/model/group.h gives the layout. */
  group(requests: readonly Request[], choices: readonly number[]): void {
    this.#word(requests.length);
    for (let index = 0; index < requests.length; index++) {
      this.#word(choices[index] as number);
      this.#reserve(2);
      this.#position += 2;
      const start = this.#position;
      this.#firstAttachment = this.attachments?.length ?? 0;
      this.values((requests[index] as Request).args);
      this.tape.words[start - 2] = (this.attachments?.length ?? 0) - this.#firstAttachment;
      this.tape.words[start - 1] = this.#position - start;
    }
    this.tape.words[0] = this.#position;
  }

  get written(): Written {
    return { tape: this.tape === sharedTape ? undefined : this.tape.buffer, attachments: this.attachments };
  }

  #reserve(words: number): void {
    if (this.#position + words <= this.tape.words.length) return;
    const old = this.tape.words;
    try {
      this.tape = new Tape(new ArrayBuffer(8 * Math.max(2 * old.length, this.#position + words)));
    } catch (cause) {
      throw new TorchError('ERR_TORCH_OUT_OF_MEMORY', 'The arguments are too large for one call.', { cause });
    }
    this.tape.words.set(old);
  }

  #word(word: number): void {
    this.#reserve(1);
    this.tape.words[this.#position++] = word;
  }

  #attach(attachment: Attachments[number]): void {
    this.attachments ??= [];
    this.#word(this.attachments.push(attachment) - 1 - this.#firstAttachment);
  }

  #value(value: Value): void {
    if (Tensor.isTensor(value)) {
      this.#tensor(value);
    } else if (typeof value === 'string') {
      this.#word(Tag.String);
      this.#text(value);
    } else if (typeof value === 'bigint') {
      this.#word(Tag.Int);
      this.#reserve(1);
      this.tape.ints[this.#position++] = value;
    } else if (typeof value !== 'object') {
      this.#word(typeof value === 'number' ? Tag.Number : Tag.Bool);
      this.#word(Number(value));
    } else if (value === null) {
      this.#word(Tag.None);
    } else if ('kind' in value) {
      this.#compound(value);
    } else {
      this.#word(Tag.String);
      this.#word(value.length);
      this.#data('uint8', value);
    }
  }

  #compound(value: Extract<Value, { kind: string }>): void {
    switch (value.kind) {
      case 'list':
      case 'tuple':
      case 'dict':
        this.#word(value.kind === 'dict' ? Tag.Dict : value.kind === 'list' ? Tag.List : Tag.Tuple);
        this.#word(value.member ?? 0);
        this.#word(value.items.length);
        for (let index = 0; index < value.items.length; index++) {
          if (value.kind === 'dict') this.#value(value.keys[index] as Value);
          this.#value(value.items[index] as Value);
        }
        break;
      case 'enum':
      case 'device':
        this.#word(value.kind === 'enum' ? Tag.Enum : Tag.Device);
        this.#word(value.member ?? 0);
        this.#text(value.name);
        break;
      case 'complex':
        for (const word of [Tag.Complex, value.re, value.im]) this.#word(word);
        break;
      case 'assembly':
        this.#layout(Tag.Assembly, value.dtype, value.shape);
        this.#word(value.fill);
        this.#word(value.parts.length);
        for (const { tensor, offsets } of value.parts) {
          for (let axis = 0; axis < value.shape.length; axis++) this.#word(offsets[axis] ?? 0);
          this.#tensor(tensor);
        }
        break;
      case 'object':
        this.#word(Tag.Object);
        this.#attach(ScriptObject.handleOf(value.object));
        break;
      case 'default':
        this.#word(Tag.Default);
    }
  }

  #tensor(tensor: Tensor): void {
    // This throws for a tensor that a getter, run later in the argument check, has transferred or disposed of.
    const handle = Tensor.handleOf(tensor);
    if (handle && tensor instanceof ResidentTensor && tensor.origin) {
      this.#word(Tag.CutTensor);
      this.#word(tensor.shape.length);
      for (const [axis, size] of tensor.shape.entries()) {
        this.#word(tensor.origin.offsets[axis] as number);
        this.#word(size);
      }
      this.#tensor(tensor.origin.source);
    } else if (handle) {
      this.#word(Tag.DeviceTensor);
      this.#attach(handle);
    } else if (tensor.data.byteLength > MAX_INLINE_BYTES) {
      this.#layout(Tag.BufferTensor, tensor.dtype, tensor.shape);
      this.#attach(tensor.data);
    } else {
      this.#layout(Tag.InlineTensor, tensor.dtype, tensor.shape);
      this.#data(tensor.dtype, tensor.data);
    }
  }

  #layout(tag: number, dtype: DType, shape: readonly number[]): void {
    this.#reserve(3 + shape.length);
    const { words } = this.tape;
    words[this.#position++] = tag;
    words[this.#position++] = DTYPE_INFO[dtype].code;
    words[this.#position++] = shape.length;
    for (const size of shape) words[this.#position++] = size;
  }

  #data(dtype: DType, data: TensorData): void {
    const words = Math.ceil(data.byteLength / 8);
    this.#reserve(words);
    const view = this.tape.views[DTYPE_INFO[dtype].code] as Float64Array;
    view.set(data as Float64Array, (this.#position * 8) / view.BYTES_PER_ELEMENT);
    this.#position += words;
  }

  #text(text: string): void {
    const short = text.length <= SHORT_TEXT;
    this.#reserve(2 + Math.floor((short ? 3 * text.length : Buffer.byteLength(text)) / 8));
    const { bytes, words } = this.tape;
    const start = (this.#position + 1) * 8;
    let length = 0;
    while (short && length < text.length && text.charCodeAt(length) < 0x80) {
      bytes[start + length] = text.charCodeAt(length++);
    }
    if (length < text.length) length = bytes.write(text, start);
    words[this.#position] = length;
    this.#position += 1 + Math.ceil(length / 8);
  }
}

/** Puts values on the tape. Hand the result to the addon before anything else can use the tape. */
export function writeValues(values: readonly Value[]): Written {
  const writer = new Writer();
  writer.values(values);
  return writer.written;
}

/** Like `writeValues`, for several requests. `choices` holds the index of each request's options. */
export function writeGroup(requests: readonly Request[], choices: readonly number[]): Written {
  const writer = new Writer();
  writer.group(requests, choices);
  return writer.written;
}
