import { listNames } from '../../support/text.js';
import { badInput, invalid, quote } from '../protocol/errors.js';
import { type Datatype, describeTensor, type NamedTensor, type TensorMetadata } from '../protocol/messages.js';
import { ArgumentBuilder, type Form, formOf, type Place } from './arguments.js';
import { type Call, checkInput, type Inputs, missingInput, reshape, unknownName } from './contract.js';
import type { InputNames } from './input-names.js';
import { positionOf } from './names.js';

/** An input or output of a config. Both shapes include the batch axis, where the model has one. */
export interface ConfiguredTensor {
  readonly name: string;
  readonly datatype: Datatype;
  /** As clients see it. */
  readonly shape: readonly number[];
  /** As the model sees it, where that differs. */
  readonly modelShape: readonly number[] | undefined;
  readonly optional: boolean;
  /** The model takes it flattened. */
  readonly ragged: boolean;
}

interface Slot extends ConfiguredTensor {
  readonly place: Place;
  readonly form: Form;
}

/** Their lengths are not the number of rows. */
const RAGGED_PART = /__(values|offsets)$/;

/** The inputs that a config lists. What cannot work is refused when this is made, which is at load. */
export class ConfiguredInputs implements Inputs {
  readonly metadata: readonly TensorMetadata[];
  readonly #names: InputNames;
  readonly #maxBatchSize: number;
  readonly #slots = new Map<string, Slot>();

  constructor(names: InputNames, configured: readonly ConfiguredTensor[], maxBatchSize: number) {
    this.#names = names;
    this.#maxBatchSize = maxBatchSize;
    this.metadata = configured.map(({ name, datatype, shape }) => describeTensor(name, datatype, shape));
    const places = choosePlaces(
      names,
      configured.map(({ name }) => name),
    );
    const trial = new ArgumentBuilder(names.signature);
    for (const [index, input] of configured.entries()) {
      const place = places[index];
      if (!place)
        throw badInput(input.name, `it has no place among the model's: ${listNames([...names.listed.keys()])}.`);
      this.#slots.set(input.name, { ...input, place, form: formOf(input.name, input.datatype, place) });
      trial.put(input.name, place, null);
    }
    const missing = names.firstMissing(places as Place[]);
    if (missing !== undefined) throw invalid(`The model needs ${quote(missing)}, and the config has no input for it.`);
  }

  bind(inputs: readonly NamedTensor[]): Call {
    const builder = new ArgumentBuilder(this.#names.signature);
    const places = inputs.map((input) => {
      const slot = this.#slots.get(input.name);
      if (!slot) throw unknownName('input', input.name, this.#slots.keys());
      checkInput(input, slot.datatype, slot.shape);
      const shape = slot.modelShape ? reshape(input.shape, slot.shape, slot.modelShape) : input.shape;
      builder.add(input, slot.ragged ? [input.data.length] : shape, slot.place, slot.form);
      return slot.place;
    });
    if (inputs.length < this.#slots.size) {
      for (const { name, optional, place } of this.#slots.values()) {
        if (!optional && !places.includes(place)) throw missingInput(name);
      }
    }
    if (this.#maxBatchSize > 0) this.#checkRows(inputs.filter(({ name }) => !RAGGED_PART.test(name)));
    return { args: builder.args, places, stackedItems: undefined };
  }

  #checkRows(inputs: readonly NamedTensor[]): void {
    const first = inputs[0] as NamedTensor;
    for (const { name, shape } of inputs) {
      const rows = shape[0] as number;
      if (rows > this.#maxBatchSize) throw badInput(name, `${rows} rows exceed max_batch_size, ${this.#maxBatchSize}.`);
      if (rows !== first.shape[0])
        throw badInput(name, `it has ${rows} rows, and ${quote(first.name)} has ${first.shape[0]}.`);
    }
  }
}

/** The first way that fits all the names: as keys or argument names, as `name__N`, or in the config's order. */
function choosePlaces(names: InputNames, inputs: readonly string[]): (Place | undefined)[] {
  const isComplete = (places: (Place | undefined)[]) =>
    places.every(Boolean) && names.firstMissing(places as Place[]) === undefined;
  const named = inputs.map((name) => names.byName(name));
  if (isComplete(named)) return named;
  const positions = inputs.map(positionOf);
  if (!positions.includes(undefined)) return positions.map((position) => names.byPosition(position as number));
  // Order would pair a misspelt key with whichever column came next.
  const areKeys = named.some((place) => place && place.steps.length > 1 && names.leafAt(place));
  const [only, ...others] = names.signature.parameters;
  const isOneDict = only?.type.kind === 'dict' && others.length === 0;
  return isOneDict || (areKeys && named.every(Boolean)) ? named : inputs.map((_, index) => names.byPosition(index));
}
