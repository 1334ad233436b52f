import type { NativeCallOptions } from '../../bridge/addon.js';
import type { Example } from '../../bridge/descriptions.js';
import type { Failure } from '../../bridge/failures.js';
import { formatShape, listNames, plural } from '../../support/text.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import { formatPath, type Pattern, type Step } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import type { Type } from '../../values/schema/types.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Dictionary, ItemList, Value } from '../../values/tree/value.js';
import type { Convention, LoweredCall } from '../common/contract.js';
import { refuse } from '../common/refuse.js';
import {
  type Branch,
  buildTree,
  leafPaths,
  readTree,
  requiredKeys,
  selectNodes,
  type Tree,
  typeOfTree,
} from '../pytree/tree-spec.js';
import { checkIndices } from './indices.js';
import { bindSizes, checkRepeats, checkShapes, layoutOf, type TensorArgument } from './shapes.js';
import { runsWithEmptyAxes } from './source/empty-axes.js';
import type { Sizes } from './source/expression.js';
import type { Lookup } from './source/lookup.js';
import { findLookups } from './source/lookups.js';
import type { CompiledInput, Wrapper } from './source/wrapper.js';

function union(...kinds: ('tensor' | 'int' | 'float' | 'bool' | 'str' | 'none')[]): Type {
  return { kind: 'union', members: kinds.map((kind) => ({ kind })) };
}

function list(items: Value[]): Value {
  return { kind: 'list', items };
}

/** Positional parameters have no names in a package. */
function readParameters(inSpec: string): Branch {
  const [positional, named] = (readTree(inSpec) as Branch).children as [Branch, Branch];
  const nameOf = (wanted: string): string => (named.steps.includes(wanted) ? nameOf(`_${wanted}`) : wanted);
  const steps = [...positional.steps.map((index) => nameOf(`arg${index}`)), ...named.steps];
  return { kind: 'sequence', name: '', steps, children: [...positional.children, ...named.children] };
}

/**
 * For each leaf of the arguments, the compiled inputs that it might be. Undefined means a value that was compiled in.
 * The compiler numbers the weights and then the leaves, but drops unused weights, so the first leaf's number is
 * uncertain.
 */
function candidateInputs({ inputs, weightCount }: Wrapper, leaves: number): (CompiledInput | undefined)[][] {
  if (inputs.length === leaves) return inputs.map((input) => [input]);
  const numbers = inputs.map(({ name }) => Number(/^arg(\d+)_1$/.exec(name)?.[1]));
  const [first = 0, last = 0] = [numbers[0], numbers.at(-1)];
  const min = Math.max(Math.min(weightCount, first), last - leaves + 1);
  if (!(min <= first)) throw new Error('its inputs do not match its call spec');
  return Array.from({ length: leaves }, (_, leaf) => [
    ...new Set(Array.from({ length: first - min + 1 }, (_, more) => inputs[numbers.indexOf(min + more + leaf)])),
  ]);
}

/** One model of a package, which the addon knows only as a function from tensors to tensors. */
export class CompiledMethod implements Convention {
  readonly signature: SignatureDescription;
  readonly facts: Pattern<Facts>[];
  /** The smallest valid call. It is undefined unless the package shows which arguments are tensors. */
  readonly example: Example | undefined;
  readonly outline: unknown;
  /** The largest size that every dynamic first axis allows. */
  readonly maxRows: number;
  /** The arguments that may be used as indices in a way that `check` cannot verify. */
  readonly uncheckedIndices: string[];
  readonly #wrapper: Wrapper;
  readonly #kernels: string;
  readonly #lookups: readonly Lookup[];
  readonly #parameters: Branch;
  readonly #result: Tree;
  #lastAccepted: { key: string; sizes: Sizes; layouts: number[][] } | undefined;
  #warned = false;

  constructor(name: string, wrapper: Wrapper, kernels: string) {
    this.#wrapper = wrapper;
    this.#kernels = kernels;
    const { lookups, unchecked } = findLookups(wrapper, kernels);
    this.#lookups = lookups;
    const rows = wrapper.inputs.flatMap(({ axes: [first] }) => (first && first.min < first.max ? first.max : []));
    this.maxRows = Math.min(...rows);
    this.#parameters = readParameters(wrapper.inSpec);
    this.#result = readTree(wrapper.outSpec);
    const paths = leafPaths(this.#parameters);
    const inputsByLeaf = candidateInputs(wrapper, paths.length);
    this.uncheckedIndices = paths
      .filter((_, leaf) => inputsByLeaf[leaf]?.some((input) => input && unchecked.has(wrapper.inputs.indexOf(input))))
      .map(formatPath);
    const leafType = (leaf: number): Type => {
      const candidates = inputsByLeaf[leaf] ?? [];
      if (candidates.every(Boolean)) return { kind: 'tensor' };
      return union(...(candidates.some(Boolean) ? (['tensor'] as const) : []), 'int', 'float', 'bool', 'str', 'none');
    };
    this.signature = {
      name,
      parameters: this.#parameters.children.map((tree, index) => ({
        name: String(this.#parameters.steps[index]),
        type: typeOfTree(tree, leafType),
      })),
      returns: typeOfTree(this.#result, (leaf) => ({ kind: wrapper.outputs.has(leaf) ? 'tensor' : 'none' })),
    };
    this.outline = buildTree(this.#result, () => null);

    this.facts = [...requiredKeys(this.#parameters)];
    for (const [leaf, steps] of paths.entries()) {
      const [input, another] = inputsByLeaf[leaf]?.filter(Boolean) ?? [];
      if (!input || another) continue;
      const shape = input.axes.map(({ min, max }) => (min === max ? min : -1));
      this.facts.push({ steps, value: { dtype: input.dtype, shape } });
    }
    this.example = inputsByLeaf.every(({ length }) => length === 1)
      ? this.#smallestCall(inputsByLeaf.flat())
      : undefined;
  }

  /** Throws unless the compiled code can take these arguments. */
  check(args: readonly Value[]): { given: TensorArgument[]; layouts: number[][] } {
    const given = this.#tensorsIn(args);
    const key = given.map(({ tensor }) => `${tensor.dtype} ${tensor.shape}`).join();
    if (this.#lastAccepted?.key !== key) {
      const sizes = checkShapes(this.#wrapper, given);
      this.#checkEmptyAxes(given, sizes);
      const layouts = this.#wrapper.inputs.map((input, index) =>
        layoutOf(input, (given[index] as TensorArgument).tensor.shape, sizes),
      );
      this.#lastAccepted = { key, sizes, layouts };
    }
    const { sizes, layouts } = this.#lastAccepted;
    for (const [index, layout] of layouts.entries()) checkRepeats(given[index] as TensorArgument, layout);
    checkIndices(this.#lookups, given, sizes, layouts);
    return { given, layouts };
  }

  /** Checks the arguments again, because batching builds new ones. */
  lower(args: readonly Value[], options: NativeCallOptions | undefined): LoweredCall {
    const { given, layouts } = this.check(args);
    const wanted = options?.outputs && this.#nodesOn(options.outputs);
    const [outputs, resident] = [wanted, options?.resident?.length ? this.#nodesOn(options.resident) : undefined].map(
      (nodes) => nodes && [...nodes].flatMap((node) => (node.kind === 'leaf' ? [[String(node.index)]] : [])),
    );
    return {
      args: [list(given.map(({ tensor }) => tensor)), list(layouts.map((layout) => list(layout.map(BigInt))))],
      options: options && { ...options, outputs, resident },
      lift: (results) => buildTree(this.#result, (leaf) => (results as unknown[] | null)?.[leaf] ?? null, wanted),
    };
  }

  /** Removes the C++ stack trace that LibTorch appends to the message of an error in compiled code. */
  explain(failure: Failure): Failure {
    return { ...failure, message: failure.message.replace(/\nException raised from .*/s, '') };
  }

  #nodesOn(paths: readonly (string | null)[][]): Set<Tree> {
    const nodes = new Set([this.#result]);
    for (const path of paths) selectNodes(this.#result, path, nodes);
    return nodes;
  }

  #checkEmptyAxes(given: readonly TensorArgument[], sizes: Sizes): void {
    const { inputs } = this.#wrapper;
    const shapeOf = (index: number) => (given[index] as TensorArgument).tensor.shape;
    const emptied = inputs.findIndex(({ axes }, index) =>
      axes.some(({ min }, axis) => min > 0 && shapeOf(index)[axis] === 0),
    );
    const empty = inputs.filter((_, index) => shapeOf(index).includes(0)).map(({ name }) => name);
    if (emptied < 0 || runsWithEmptyAxes(this.#wrapper, this.#kernels, sizes, empty)) return;
    const problem = `got ${formatShape(shapeOf(emptied))}, and the compiled code may read an element of its empty axis`;
    throw refuse(
      given[emptied] as TensorArgument,
      `${problem}. Pass at least one, or load the archive from torch.export.save.`,
    );
  }

  #smallestCall(leaves: (CompiledInput | undefined)[]): Example {
    const min = ({ axes }: CompiledInput) => axes.map((axis) => Math.min(Math.max(axis.min, 1), axis.max));
    const sizes = bindSizes(this.#wrapper, this.#wrapper.inputs.map(min));
    const layoutText = (input: CompiledInput | undefined) =>
      input ? [input.dtype, ...(input.sizes?.map((size) => size(sizes)) ?? min(input))].join(' ') : null;
    return { args: buildTree(this.#parameters, (leaf) => layoutText(leaves[leaf])) as unknown[], strings: [] };
  }

  #tensorsIn(args: readonly Value[]): TensorArgument[] {
    const given: TensorArgument[] = [];
    const visit = (tree: Tree, value: Value | undefined, steps: readonly Step[]): void => {
      if (value === undefined) throw refuse({ steps }, 'missing. The package was compiled to take it.');
      if (tree.kind !== 'leaf') {
        const { keys, items } = (value ?? {}) as Partial<Dictionary | (ItemList & { keys: undefined })>;
        if (!items) throw refuse({ steps }, `expected a container of ${listNames(tree.steps)}.`);
        const names = keys?.map(String);
        for (const [index, step] of tree.steps.entries()) {
          visit(tree.children[index] as Tree, items[names ? names.indexOf(String(step)) : index], [...steps, step]);
        }
      } else if (Tensor.isTensor(value) || (typeof value === 'object' && value !== null && 'parts' in value)) {
        given.push({ tensor: value, steps });
      } else if (value !== null) {
        this.#warnOfConstant(steps);
      }
    };
    visit(this.#parameters, list(args as Value[]), []);
    const { length } = this.#wrapper.inputs;
    if (given.length === length) return given;
    const got = listNames(given.map(({ steps }) => formatPath(steps))) || 'none';
    throw refuse({ steps: [] }, `The package takes ${plural(length, 'tensor')}, got ${got}.`);
  }

  #warnOfConstant(steps: readonly Step[]): void {
    if (this.#warned) return;
    this.#warned = true;
    process.emitWarning(
      `${formatPath(steps)} is ignored: a compiled package keeps the value that it was exported with for anything ` +
        'but a tensor. Leave it out or pass null, or export it as a tensor.',
      { code: 'TORCH_CONSTANT_ARGUMENT' },
    );
  }
}
