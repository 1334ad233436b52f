import { listNames } from '../../support/text.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern } from '../../values/schema/paths.js';
import type { Type } from '../../values/schema/types.js';
import { invalid, quote } from '../protocol/errors.js';
import { describeTensor, type NamedTensor, type TensorMetadata } from '../protocol/messages.js';
import { type OutputRules, outputMismatch } from './configured-tensors.js';
import { NO_REQUEST, type Outputs, type RequestShapes, unknownName } from './contract.js';
import { flattenResult, leafFinder, type ResultLeaf } from './flatten-result.js';
import { leavesOf, listedLeaves } from './leaves.js';
import { positionOf, shortName } from './names.js';
import { followedShape } from './output-shapes.js';

const leafAtPosition = (leaves: readonly ResultLeaf[], name: string) => leaves[positionOf(name) ?? -1];

const namesOf = (leaves: readonly ResultLeaf[]) => leaves.map(({ name }) => name);

/** The outputs of a model that has no config: every leaf of its result. */
export class SignatureOutputs implements Outputs {
  constructor(
    private readonly returns: Type,
    private readonly known: readonly Pattern<Facts>[],
  ) {}

  describe(sample: unknown): TensorMetadata[] {
    const leaves = listedLeaves(leavesOf([{ name: 'result', type: this.returns }], this.known));
    const declared = leaves.map(({ steps, datatype, shape }) => describeTensor(shortName(steps), datatype, shape));
    if (sample === undefined) return declared;
    const fullyKnown = new Map(declared.toReversed().flatMap((each) => (each.parameters ? [] : [[each.name, each]])));
    return this.extract(sample, [], NO_REQUEST).map(
      ({ name, datatype, shape }) =>
        fullyKnown.get(name) ??
        describeTensor(
          name,
          datatype,
          shape.map((size, axis) => (axis === 0 ? -1 : size)),
        ),
    );
  }

  check(): void {}

  extract(result: unknown, names: readonly string[], request: RequestShapes): NamedTensor[] {
    const leaves = flattenResult(result, this.returns, request.stackedItems);
    const outputOf = ({ tensor, isList }: ResultLeaf, name: string) =>
      tensor ? { ...tensor, name, shape: followedShape(tensor.shape, isList, request) } : [];
    if (names.length === 0) return leaves.flatMap((leaf) => outputOf(leaf, leaf.name));
    const taken = new Set<ResultLeaf>();
    const leafNamed = leafFinder(leaves);
    return names.flatMap((name) => {
      const leaf = leafNamed(name) ?? leafAtPosition(leaves, name);
      if (!leaf) throw unknownName('output', name, namesOf(leaves));
      // Many names reach the same leaf, so a small request could otherwise ask for any number of copies.
      if (taken.has(leaf)) throw invalid(`Output ${quote(name)} is ${quote(leaf.name)}, which was already asked for.`);
      taken.add(leaf);
      return outputOf(leaf, name);
    });
  }
}

/** The outputs that a config lists. */
export class ConfiguredOutputs implements Outputs {
  readonly #names: readonly string[];
  readonly #order: ReadonlyMap<string, number>;
  readonly #arePositions: boolean;

  constructor(
    private readonly returns: Type,
    private readonly rules: OutputRules,
  ) {
    this.#names = [...rules.byName.keys()];
    this.#order = new Map(this.#names.map((name, index) => [name, index]));
    this.#arePositions = this.#names.every((name) => positionOf(name) !== undefined);
  }

  describe(): TensorMetadata[] {
    return [...this.rules.metadata];
  }

  check(sample: unknown): void {
    for (const [name, { tensor }] of this.#leavesOf(sample, this.#names))
      if (tensor) this.rules.checkDatatype(name, tensor);
  }

  extract(result: unknown, names: readonly string[], request: RequestShapes): NamedTensor[] {
    return this.#leavesOf(result, names.length > 0 ? names : this.#names).flatMap(([name, { tensor, isList }]) =>
      tensor ? this.rules.conform(name, tensor, isList, request) : [],
    );
  }

  #leavesOf(result: unknown, names: readonly string[]): [string, ResultLeaf][] {
    const leaves = flattenResult(result, this.returns);
    const leafNamed = leafFinder(leaves);
    // Bind by order only if no name matches. Otherwise a misspelt name would silently get the wrong tensor.
    const byOrder = !this.#arePositions && !this.#names.some(leafNamed);
    return names.map((name) => {
      const leaf = byOrder ? leaves[this.#order.get(name) ?? -1] : (leafNamed(name) ?? leafAtPosition(leaves, name));
      if (!leaf) throw outputMismatch(name, `the model returned only ${listNames(namesOf(leaves)) || 'nothing'}.`);
      return [name, leaf];
    });
  }
}
