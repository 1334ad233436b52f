import { listNames } from '../../support/text.js';
import { formatPath, startsWith } from '../../values/schema/paths.js';
import { badInput, invalid, quote } from '../protocol/errors.js';
import type { NamedTensor, TensorMetadata } from '../protocol/messages.js';
import { ArgumentBuilder, type ArgumentPlace, type Form, formOf, isFlatList } from './arguments.js';
import type { InputRules } from './configured-tensors.js';
import type { BoundCall, Inputs } from './contract.js';
import type { InputNames } from './input-names.js';
import { positionOf } from './names.js';

type Places = (ArgumentPlace | undefined)[];

/** Binds the inputs that a config lists. The constructor runs at load, and refuses a config that cannot work. */
export class ConfiguredInputs implements Inputs {
  readonly metadata: readonly TensorMetadata[];
  readonly #names: InputNames;
  readonly #rules: InputRules;
  readonly #slots = new Map<string, { readonly place: ArgumentPlace; readonly form: Form }>();

  /** `note` logs any binding that may surprise the config's author. */
  constructor(names: InputNames, rules: InputRules, note: (text: string) => void) {
    this.#names = names;
    this.#rules = rules;
    this.metadata = rules.metadata;
    const places = choosePlaces(names, [...rules.byName.keys()], note);
    const builder = new ArgumentBuilder(names.signature);
    for (const [index, { name, datatype }] of rules.listed.entries()) {
      const place = places[index];
      if (!place) throw badInput(name, `it has no place among the model's: ${listNames([...names.listed.keys()])}.`);
      this.#slots.set(name, { place, form: formOf(name, datatype, place) });
      builder.put(name, place, null);
      const lookalike = names.lookalikeOf(name);
      if (lookalike !== undefined && lookalike !== place.steps[0]) {
        note(`The input ${quote(name)} goes to ${formatPath(place.steps)} by its position, and not to ${lookalike}.`);
      }
    }
    const [missing] = names.missing(places as ArgumentPlace[]);
    if (missing !== undefined) throw invalid(`The model needs ${quote(missing)}, and the config has no input for it.`);
  }

  bind(inputs: readonly NamedTensor[]): BoundCall {
    const builder = new ArgumentBuilder(this.#names.signature);
    const flattened: NamedTensor[] = [];
    const places = this.#rules.admit(inputs).map((input) => {
      const { place, form } = this.#slots.get(input.name) as { place: ArgumentPlace; form: Form };
      builder.add(input, input.shape, place, form);
      if (isFlatList(form)) flattened.push(input);
      return place;
    });
    return { args: builder.args, places, inputs, flattened, stackedItems: undefined };
  }
}

/** Uses the first scheme that fits all the names: keys or argument names, then `name__N`, then the config's order. */
function choosePlaces(names: InputNames, inputs: readonly string[], note: (text: string) => void): Places {
  const named = inputs.map((name) => names.byName(name));
  if (named.every(Boolean) && names.missing(named as ArgumentPlace[]).length === 0) return named;
  const positions = inputs.map(positionOf);
  const arePositions = !positions.includes(undefined);
  // Never bind dict keys by order: a misspelt key would be paired with whichever column came next.
  const areKeys = named.some((place) => place && place.steps.length > 1 && names.leafAt(place));
  const [only, ...others] = names.signature.parameters;
  const isOneDict = only?.type.kind === 'dict' && others.length === 0;
  if (!arePositions && (isOneDict || (areKeys && named.every(Boolean)))) return named;

  const ordered = inputs.map((_, index) => names.byPosition(arePositions ? (positions[index] as number) : index));
  const meant = inputs.map((name) => names.meaningOf(name));
  const agrees = meant.every((steps, index) => !steps || startsWith(ordered[index]?.steps ?? [], steps));
  if (agrees) return ordered;

  // Names that the model has keep their own places. An unknown name is bound only if exactly one place is left.
  const places = named.map((place, index) => (meant[index] ? place : undefined));
  const unknownInputs = inputs.filter((_, index) => !meant[index]);
  const open = names.missing(places.filter((place) => place !== undefined));
  const [unknownInput] = unknownInputs;
  if (unknownInput === undefined || unknownInputs.length > 1 || open.length !== 1) return places;
  note(`The model has no input ${quote(unknownInput)}, so it goes to ${open[0]}, the only one that is left.`);
  return places.with(inputs.indexOf(unknownInput), names.byName(open[0] as string));
}
