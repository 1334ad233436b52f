// Binds named values (keys of a file, NAME=FILE, and columns) to arguments, by the server's rules for input names.
import type { Method } from '../../index.js';
import { factsOf } from '../../model/method-facts.js';
import { ArgumentBuilder, type ArgumentPlace, findPlace, formOf } from '../../serve/binding/arguments.js';
import { missingInput, unknownName } from '../../serve/binding/contract.js';
import { InputNames } from '../../serve/binding/input-names.js';
import { SignatureInputs } from '../../serve/binding/signature-inputs.js';
import { requestFromDocument } from '../../serve/http/decode-request.js';
import { invalid, ProtocolError } from '../../serve/protocol/errors.js';
import { DEFAULT_LIMITS } from '../../serve/protocol/limits.js';
import { DATATYPE_OF } from '../../serve/protocol/messages.js';
import { getOrInsert, isPlainObject } from '../../support/objects.js';
import { plural } from '../../support/text.js';
import { type Facts, type FactsAt, tensorFrom } from '../../values/input/tensor-facts.js';
import { formatPath, PathMatcher, type Step } from '../../values/schema/paths.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { converted } from './convert.js';
import { badInput } from './errors.js';

/** An array without a key is the next positional argument. `origin` names the array in errors. */
export interface GivenArray {
  readonly key: string | undefined;
  readonly array: Tensor;
  readonly origin: string;
}

/** Rethrows the server's ProtocolError as a TorchError with the same message. */
export function asArgumentErrors<T>(bind: () => T): T {
  try {
    return bind();
  } catch (error) {
    throw error instanceof ProtocolError ? badInput(error.message) : error;
  }
}

export class NamedInputs {
  readonly names: InputNames;
  readonly #facts: PathMatcher<Facts>;
  #served: SignatureInputs | undefined;

  constructor(method: Method) {
    const facts = factsOf(method);
    this.names = new InputNames(method.signature, facts);
    this.#facts = new PathMatcher(facts);
  }

  /** Undefined for an unknown name, and for a dict key that the model is known not to read. */
  placeOf(name: string): ArgumentPlace | undefined {
    const place = this.names.byName(name);
    return place && this.names.leafAt(place) && place;
  }

  /** Renames each column to the input that differs from it only in letter case, unless the match is ambiguous. */
  inModelsCase(columns: readonly string[]): string[] {
    const byLowerCase = (names: Iterable<string>) => {
      const variants = new Map<string, Set<string>>();
      for (const name of names) getOrInsert(variants, name.toLowerCase(), () => new Set()).add(name);
      return variants;
    };
    const listed = [...this.names.listed].flatMap(([name, { steps }]) =>
      steps.includes(null) ? [] : [name, formatPath(steps)],
    );
    const plain = this.names.signature.parameters.flatMap(({ name, type }) => (type.kind === 'dict' ? [] : name));
    const [own, given] = [byLowerCase([...listed, ...plain]), byLowerCase(columns)];
    return columns.map((column) => {
      const [match = column, another] = own.get(column.toLowerCase()) ?? [];
      return another === undefined && given.get(column.toLowerCase())?.size === 1 ? match : column;
    });
  }

  tensorAt(steps: readonly Step[]) {
    return tensorFrom(steps.reduce((at: FactsAt, step) => at?.step(step), this.#facts)?.values);
  }

  argumentsOf(arrays: readonly GivenArray[]): unknown[] {
    return asArgumentErrors(() => {
      const builder = new ArgumentBuilder(this.names.signature);
      let position = 0;
      const places = arrays.map(({ key, array, origin }) => {
        const place = key === undefined ? this.#parameter(position++, origin) : this.#keyed(key);
        const { dtype, example = false } = this.tensorAt(place.steps);
        if (alternatives(place.type).some(({ kind }) => kind === 'tensor' || kind === 'any')) {
          builder.put(origin, place, converted(array, dtype, example, origin));
          return place;
        }
        const input = { name: origin, datatype: DATATYPE_OF[array.dtype], shape: array.shape, data: array.data };
        if (array.dtype.startsWith('complex')) throw invalid(`${origin} is complex, which only a Tensor takes.`);
        builder.add(input, array.shape, place, formOf(origin, input.datatype, place));
        return place;
      });
      const [missing] = position === 0 ? this.names.missing(places) : [];
      if (missing !== undefined) throw missingInput(missing);
      return builder.args;
    });
  }

  /** The arguments that the body of an infer request stands for. Undefined for any other value. */
  fromServerBody(value: unknown): unknown[] | undefined {
    const first = isPlainObject(value) && Array.isArray(value.inputs) && value.inputs[0];
    if (!isPlainObject(first) || !['name', 'datatype', 'shape'].every((field) => field in first)) return undefined;
    this.#served ??= new SignatureInputs(this.names);
    return asArgumentErrors(() => this.#served?.bind(requestFromDocument(value, DEFAULT_LIMITS).inputs).args);
  }

  #parameter(position: number, origin: string): ArgumentPlace {
    const { signature } = this.names;
    const name = signature.parameters[position]?.name;
    if (name === undefined)
      throw invalid(`${origin} is one too many: the method takes ${plural(position, 'argument')}.`);
    const place = findPlace(signature, [name]) as ArgumentPlace;
    if (!['dict', 'namedtuple', 'tuple'].includes(place.type.kind)) return place;
    throw invalid(
      `${origin} is one array, and ${name} takes several. Give an .npz, or name each, as in KEY=${origin}.`,
    );
  }

  #keyed(key: string): ArgumentPlace {
    // numpy.savez names its positional arrays arr_0, arr_1 and so on.
    const position = /^arr_(\d+)$/.exec(key)?.[1];
    const place = this.placeOf(key) ?? (position === undefined ? undefined : this.names.byPosition(Number(position)));
    if (!place) throw unknownName('input', key, this.names.listed.keys());
    return place;
  }
}
