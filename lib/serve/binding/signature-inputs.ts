import { formatShape } from '../../support/text.js';
import { alternatives } from '../../values/schema/type-paths.js';
import { quote } from '../protocol/errors.js';
import { describeTensor, type NamedTensor, type TensorMetadata } from '../protocol/messages.js';
import { ArgumentBuilder, type ArgumentPlace, formOf, isFlatList } from './arguments.js';
import { type BoundCall, checkInput, fitsShape, type Inputs, missingInput, unknownName } from './contract.js';
import type { InputNames } from './input-names.js';
import type { Leaf } from './leaves.js';
import { positionOf } from './names.js';

interface Slot {
  readonly place: ArgumentPlace;
  readonly leaf: Leaf;
  readonly isTensor: boolean;
}

/** Bounds the cache of resolved names, since clients choose the names. */
const MAX_REMEMBERED = 4096;

/** The inputs of a model that has no config: its signature says all that is known. */
export class SignatureInputs implements Inputs {
  readonly metadata: readonly TensorMetadata[];
  readonly #names: InputNames;
  readonly #slots = new Map<string, Slot>();

  constructor(names: InputNames) {
    this.#names = names;
    this.metadata = [...names.listed].map(([name, { datatype, shape }]) => describeTensor(name, datatype, shape));
  }

  bind(inputs: readonly NamedTensor[]): BoundCall {
    const builder = new ArgumentBuilder(this.#names.signature);
    let stackedItems: number | undefined;
    const flattened: NamedTensor[] = [];
    const places = inputs.map((input) => {
      const { name, datatype, shape } = input;
      const { place, leaf, isTensor } = this.#slot(name);
      const form = isTensor && datatype !== 'BYTES' ? 'tensor' : formOf(name, datatype, place);
      if (form === 'tensor') checkInput(input, leaf.datatype, leaf.example ? undefined : leaf.shape);
      if (form === 'stacked') stackedItems = shape[0];
      if (isFlatList(form)) flattened.push(input);
      builder.add(input, shape, place, form);
      return place;
    });
    const [missing] = this.#names.missing(places);
    if (missing !== undefined) throw missingInput(missing);
    return { args: builder.args, places, inputs, flattened, stackedItems };
  }

  likelyCause(inputs: readonly NamedTensor[]): string | undefined {
    for (const { name, shape } of inputs) {
      const traced = this.#slot(name).leaf;
      if (!traced.example || !traced.shape || fitsShape(shape, traced.shape)) continue;
      return `Input ${quote(name)}: the model was traced with the shape ${formatShape(traced.shape)}, and failed on ${formatShape(shape)}.`;
    }
    return undefined;
  }

  #slot(name: string): Slot {
    let slot = this.#slots.get(name);
    if (slot) return slot;
    const position = positionOf(name);
    slot = this.#slotAt(this.#names.byName(name));
    // In a dict whose keys are not known, any name could be a key.
    if (position !== undefined && (!slot || slot.leaf.steps.includes(null))) {
      slot = (!slot || name.startsWith('INPUT__') ? this.#slotAt(this.#names.byPosition(position)) : undefined) ?? slot;
    }
    if (!slot) throw unknownName('input', name, this.#names.listed.keys());
    if (this.#slots.size >= MAX_REMEMBERED) this.#slots.clear();
    this.#slots.set(name, slot);
    return slot;
  }

  #slotAt(place: ArgumentPlace | undefined): Slot | undefined {
    const leaf = place && this.#names.leafAt(place);
    return leaf && { place, leaf, isTensor: alternatives(place.type).some(({ kind }) => kind === 'tensor') };
  }
}
