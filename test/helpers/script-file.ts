// Writes a TorchScript file from source text, so that a test can make up a model without Python.
import { zip } from '../../scripts/zip.js';

export interface Weight {
  shape: number[];
  /** In the order of memory. Bytes are booleans. */
  data: Float32Array | Uint8Array;
  /** Row-major if left out. */
  strides?: number[];
}

const bytes = (text: string) => Buffer.from(text, 'latin1');

function integer(opcode: string, value: number): Buffer {
  const buffer = bytes(`${opcode}....`);
  buffer.writeInt32LE(value, 1);
  return buffer;
}

const text = (value: string) => [integer('X', value.length), bytes(value)];
const integers = (values: number[]) => [bytes('('), ...values.map((value) => integer('J', value)), bytes('t')];

function pickleTensor(key: string, { shape, data, strides }: Weight): Buffer[] {
  const rowMajor = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  const kind = data instanceof Uint8Array ? 'Bool' : 'Float';
  const storage = [...text('storage'), bytes(`ctorch\n${kind}Storage\n`), ...text(key), ...text('cpu')];
  return [
    bytes('ctorch._utils\n_rebuild_tensor_v2\n(('),
    ...[...storage, integer('J', data.length), bytes('tQ'), integer('J', 0)],
    ...[...integers(shape), ...integers(strides ?? rowMajor), bytes('\x89ccollections\nOrderedDict\n)RtR')],
  ];
}

/** A module whose `forward(x)` has this body and returns a list of tensors. An attribute is a tensor, an int or a bool. */
export function scriptFile(body: string[], attributes: Record<string, Weight | number | boolean>): Buffer {
  const typeOf = (value) => ({ number: 'int', boolean: 'bool', object: 'Tensor' })[typeof value];
  const entries = Object.entries({ training: false, ...attributes });
  const code = [
    'class Program(Module):',
    '  __parameters__ = []',
    ...entries.map(([name, value]) => `  ${name} : ${typeOf(value)}`),
    '  def forward(self: __torch__.Program, x: Tensor) -> List[Tensor]:',
    ...body.map((line) => `    ${line}`),
    '',
  ];
  const records = { 'model/version': '3\n', 'model/constants.pkl': bytes('\x80\x02).') };
  const pickle = [bytes('\x80\x02c__torch__\nProgram\n)\x81}(')];
  for (const [name, value] of entries) {
    pickle.push(...text(name));
    if (typeof value === 'boolean') pickle.push(bytes(value ? '\x88' : '\x89'));
    else if (typeof value === 'number') pickle.push(integer('J', value));
    else {
      pickle.push(...pickleTensor(name, value));
      records[`model/data/${name}`] = Buffer.from(value.data.buffer);
    }
  }
  const data = Buffer.concat([...pickle, bytes('ub.')]);
  return zip({ ...records, 'model/data.pkl': data, 'model/code/__torch__.py': code.join('\n') }, 'stored');
}
