// Converts between the protocol's tensors and the values that a JavaScript step takes and returns.
import { isPlainObject, setOwn } from '../../../support/objects.js';
import { checkTensor } from '../../../values/check/tensors.js';
import { CheckContext } from '../../../values/input/check-context.js';
import { Mismatch } from '../../../values/input/mismatch.js';
import { PathMatcher } from '../../../values/schema/paths.js';
import { Tensor } from '../../../values/tensor/tensor.js';
import { fromTensor } from '../../binding/flatten-result.js';
import { DTYPE_OF, type NamedTensor, type TensorMetadata, type Text } from '../../protocol/messages.js';
import type { StepTensor } from './messages.js';

export function valuesOf(tensors: readonly NamedTensor[]): Record<string, unknown> {
  const values: Record<string, unknown> = {};
  for (const { name, datatype, shape, data } of tensors) {
    setOwn(values, name, datatype === 'BYTES' ? data : new Tensor(DTYPE_OF[datatype], shape, data));
  }
  return values;
}

/** `known` gives plain arrays their dtype. A value that is null or undefined is left out. Throws a TorchError. */
export async function tensorsOf(
  values: unknown,
  known: readonly TensorMetadata[],
  what: string,
): Promise<StepTensor[]> {
  if (!isPlainObject(values))
    throw Mismatch.at(Mismatch.expected('an object of values by name', values), what).toError();
  const tensors: StepTensor[] = [];
  for (const [name, given] of Object.entries(values)) {
    if (given === undefined || given === null) continue;
    const value = Tensor.isTensor(given) && given.device !== 'cpu' ? await given.to({ device: 'cpu' }) : given;
    try {
      const metadata = known.find((each) => each.name === name && !each.parameters);
      tensors.push(tensorOf(name, value, metadata));
    } catch (thrown) {
      throw Mismatch.at(thrown, what, name).toError();
    }
  }
  return tensors;
}

function tensorOf(name: string, value: unknown, known: TensorMetadata | undefined): StepTensor {
  let first = value;
  for (let depth = 0; Array.isArray(first) && depth < 64; depth++) first = first[0];
  if (known?.datatype === 'BYTES' || typeof first === 'string') return textsOf(name, value);
  const facts = new PathMatcher(known ? [{ steps: [], value: { dtype: DTYPE_OF[known.datatype] } }] : []);
  const made = fromTensor(checkTensor(value, facts, new CheckContext(undefined, false)), []) as NamedTensor;
  const isList = made.shape.length === 1 && (Array.isArray(value) || ArrayBuffer.isView(value));
  // Copy the data: postMessage would clone a view's whole buffer, and the step may write to the buffer again.
  return { ...made, data: made.data.slice(), name, isList } as StepTensor;
}

function textsOf(name: string, value: unknown): StepTensor {
  if (!Array.isArray(value)) throw Mismatch.expected('an array of strings', value);
  const shape = [value.length];
  let items: unknown[] = value;
  while (Array.isArray(items[0]) && shape.length < 64) {
    const size = items[0].length;
    if (items.some((row) => !Array.isArray(row) || row.length !== size))
      throw new Mismatch('its rows differ in length.');
    shape.push(size);
    items = items.flat();
  }
  const index = items.findIndex((item) => typeof item !== 'string' && !(item instanceof Uint8Array));
  if (index >= 0) throw Mismatch.at(Mismatch.expected('a string', items[index]), index);
  return { name, datatype: 'BYTES', shape, data: items as Text[], isList: shape.length === 1 };
}
