import { listNames, spellShape } from '../../support/text.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern } from '../../values/schema/paths.js';
import type { Type } from '../../values/schema/types.js';
import { invalid, ProtocolError, quote } from '../protocol/errors.js';
import { describeTensor, type NamedTensor, type TensorMetadata } from '../protocol/messages.js';
import type { ConfiguredTensor } from './configured-inputs.js';
import { fitsShape, type Outputs, reshape, unknownName } from './contract.js';
import { flattenResult, leafNamed, type ResultLeaf } from './flatten-result.js';
import { leavesOf, listedLeaves } from './leaves.js';
import { positionOf, shortName } from './names.js';

function findLeaf(leaves: readonly ResultLeaf[], name: string): ResultLeaf | undefined {
  return leafNamed(leaves, name) ?? leaves[positionOf(name) ?? -1];
}

const namesOf = (leaves: readonly ResultLeaf[]) => leaves.map(({ name }) => name);

/** The outputs of a model that has no config: every leaf of its result. */
export class SignatureOutputs implements Outputs {
  constructor(
    private readonly returns: Type,
    private readonly known: readonly Pattern<Facts>[],
  ) {}

  describe(sample: unknown): TensorMetadata[] {
    const declared = listedLeaves(leavesOf(['result'], this.returns, this.known)).map(({ steps, datatype, shape }) =>
      describeTensor(shortName(steps), datatype, shape),
    );
    if (sample === undefined) return declared;
    return this.extract(sample, [], undefined).map(
      ({ name, datatype, shape }) =>
        declared.find((each) => each.name === name && !each.parameters) ??
        describeTensor(
          name,
          datatype,
          shape.map((size, axis) => (axis === 0 ? -1 : size)),
        ),
    );
  }

  extract(result: unknown, names: readonly string[], stackedItems: number | undefined): NamedTensor[] {
    const leaves = flattenResult(result, this.returns, stackedItems);
    if (names.length === 0) return leaves.flatMap(({ tensor }) => tensor ?? []);
    const taken = new Set<ResultLeaf>();
    return names.flatMap((name) => {
      const leaf = findLeaf(leaves, name);
      if (!leaf) throw unknownName('output', name, namesOf(leaves));
      // A leaf has endless spellings, each of which would add a copy to the answer.
      if (taken.has(leaf)) throw invalid(`Output ${quote(name)} is ${quote(leaf.name)}, which was already asked for.`);
      taken.add(leaf);
      return leaf.tensor ? { ...leaf.tensor, name } : [];
    });
  }
}

/** The outputs that a config lists. */
export class ConfiguredOutputs implements Outputs {
  readonly #names: readonly string[];
  readonly #arePositions: boolean;

  constructor(
    private readonly returns: Type,
    private readonly configured: readonly ConfiguredTensor[],
  ) {
    this.#names = configured.map(({ name }) => name);
    this.#arePositions = this.#names.every((name) => positionOf(name) !== undefined);
  }

  describe(): TensorMetadata[] {
    return this.configured.map(({ name, datatype, shape }) => describeTensor(name, datatype, shape));
  }

  check(names: readonly string[]): void {
    const unknown = names.find((name) => !this.#names.includes(name));
    if (unknown !== undefined) throw unknownName('output', unknown, this.#names);
  }

  extract(result: unknown, names: readonly string[]): NamedTensor[] {
    const leaves = flattenResult(result, this.returns);
    // Once one name fits, order would hand a misspelt one the wrong tensor.
    const byOrder = !this.#arePositions && !this.#names.some((name) => leafNamed(leaves, name));
    return (names.length > 0 ? names : this.#names).flatMap((name) => {
      const index = this.#names.indexOf(name);
      const leaf = byOrder ? leaves[index] : findLeaf(leaves, name);
      if (!leaf) throw mismatch(name, `the model returned only ${listNames(namesOf(leaves)) || 'nothing'}.`);
      return leaf.tensor ? conform(leaf.tensor, this.configured[index] as ConfiguredTensor) : [];
    });
  }
}

function conform(tensor: NamedTensor, { name, datatype, shape, modelShape }: ConfiguredTensor): NamedTensor {
  if (tensor.datatype !== datatype)
    throw mismatch(name, `it says ${datatype}, and the model returned ${tensor.datatype}.`);
  if (!modelShape) return { ...tensor, name };
  if (fitsShape(tensor.shape, modelShape)) return { ...tensor, name, shape: reshape(tensor.shape, modelShape, shape) };
  throw mismatch(name, `it reshapes ${spellShape(modelShape)}, and the model returned ${spellShape(tensor.shape)}.`);
}

function mismatch(name: string, problem: string): ProtocolError {
  return new ProtocolError('internal', `The config's output ${quote(name)} does not fit: ${problem}`);
}
