import { listNames } from '../../support/text.js';
import { formatPath, startsWith } from '../../values/schema/paths.js';
import { badInput, invalid, quote } from '../protocol/errors.js';
import type { NamedTensor, TensorMetadata } from '../protocol/messages.js';
import { ArgumentBuilder, type Form, formOf, isFlatList, type Place } from './arguments.js';
import type { InputRules } from './configured-tensors.js';
import type { Call, Inputs } from './contract.js';
import type { InputNames } from './input-names.js';
import { positionOf } from './names.js';

type Places = (Place | undefined)[];

/** The inputs that a config lists. What cannot work is refused when this is made, which is at load. */
export class ConfiguredInputs implements Inputs {
  readonly metadata: readonly TensorMetadata[];
  readonly #names: InputNames;
  readonly #rules: InputRules;
  readonly #slots = new Map<string, { readonly place: Place; readonly form: Form }>();

  /** `note` is told of a binding that the config's author may not expect. */
  constructor(names: InputNames, rules: InputRules, note: (text: string) => void) {
    this.#names = names;
    this.#rules = rules;
    this.metadata = rules.metadata;
    const places = choosePlaces(names, [...rules.byName.keys()], note);
    const trial = new ArgumentBuilder(names.signature);
    for (const [index, { name, datatype }] of rules.listed.entries()) {
      const place = places[index];
      if (!place) throw badInput(name, `it has no place among the model's: ${listNames([...names.listed.keys()])}.`);
      this.#slots.set(name, { place, form: formOf(name, datatype, place) });
      trial.put(name, place, null);
      const lookalike = names.lookalikeOf(name);
      if (lookalike !== undefined && lookalike !== place.steps[0]) {
        note(`The input ${quote(name)} goes to ${formatPath(place.steps)} by its position, and not to ${lookalike}.`);
      }
    }
    const [missing] = names.missing(places as Place[]);
    if (missing !== undefined) throw invalid(`The model needs ${quote(missing)}, and the config has no input for it.`);
  }

  bind(inputs: readonly NamedTensor[]): Call {
    const builder = new ArgumentBuilder(this.#names.signature);
    const flattened: NamedTensor[] = [];
    const places = this.#rules.admit(inputs).map((input) => {
      const { place, form } = this.#slots.get(input.name) as { place: Place; form: Form };
      builder.add(input, input.shape, place, form);
      if (isFlatList(form)) flattened.push(input);
      return place;
    });
    return { args: builder.args, places, inputs, flattened, stackedItems: undefined };
  }
}

/** The first way that fits all the names: as keys or argument names, as `name__N`, or in the config's order. */
function choosePlaces(names: InputNames, inputs: readonly string[], note: (text: string) => void): Places {
  const named = inputs.map((name) => names.byName(name));
  if (named.every(Boolean) && names.missing(named as Place[]).length === 0) return named;
  const positions = inputs.map(positionOf);
  const arePositions = !positions.includes(undefined);
  // Order would pair a misspelt key with whichever column came next.
  const areKeys = named.some((place) => place && place.steps.length > 1 && names.leafAt(place));
  const [only, ...others] = names.signature.parameters;
  const isOneDict = only?.type.kind === 'dict' && others.length === 0;
  if (!arePositions && (isOneDict || (areKeys && named.every(Boolean)))) return named;

  const ordered = inputs.map((_, index) => names.byPosition(arePositions ? (positions[index] as number) : index));
  const meant = inputs.map((name) => names.meaningOf(name));
  const agrees = meant.every((steps, index) => !steps || startsWith(ordered[index]?.steps ?? [], steps));
  if (agrees) return ordered;

  // A name that the model has goes nowhere else. That leaves a stranger a place only if there is no choice.
  const places = named.map((place, index) => (meant[index] ? place : undefined));
  const strangers = inputs.filter((_, index) => !meant[index]);
  const open = names.missing(places.filter((place) => place !== undefined));
  const [stranger] = strangers;
  if (stranger === undefined || strangers.length > 1 || open.length !== 1) return places;
  note(`The model has no input ${quote(stranger)}, so it goes to ${open[0]}, the only one that is left.`);
  return places.with(inputs.indexOf(stranger), names.byName(open[0] as string));
}
