import { inspect } from 'node:util';
import type { NativeCallOptions } from '../../bridge/addon.js';
import type { Example, ExportedCall, ExportedLeaf } from '../../bridge/descriptions.js';
import type { Failure } from '../../bridge/failures.js';
import { sameItems } from '../../support/objects.js';
import { formatShape, listNames } from '../../support/text.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern, Step } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import type { Value } from '../../values/tree/value.js';
import { isContainer, isDense, stepOfKey } from '../../values/tree/walk.js';
import type { Convention, LoweredCall } from '../common/contract.js';
import { refuse } from '../common/refuse.js';
import { type Branch, buildTree, leafPaths, type Tree } from '../pytree/tree-spec.js';
import { exampleOfCall, factsOfCall, isRecast } from './facts.js';
import { Guard } from './guards.js';
import { DynamicSizes, type Shapes } from './sizes.js';

const NO_SIZES: readonly number[] = [];

/** Orders a dict's items as its keys were exported. An extra key would be silently ignored, so it is refused. */
function inExportedOrder(tree: Branch, given: readonly Value[], items: Value[], steps: () => Step[]): Value[] {
  if (sameItems<unknown>(given, tree.steps)) return items;
  const keys = given.map(stepOfKey);
  const wanted = tree.steps.map(stepOfKey);
  const other = keys.find((key) => !wanted.includes(key));
  const wrong = other ?? wanted.find((key) => !keys.includes(key));
  if (wrong === undefined) return wanted.map((key) => items[keys.indexOf(key)] as Value);
  const problem = other === undefined ? 'this key is missing' : 'the model was exported without this key';
  throw refuse({ steps: [...steps(), wrong] }, `${problem}. It takes ${listNames(wanted) || 'none'}.`);
}

/** One program of an archive. The addon takes its arguments as they are, once their sizes have been checked. */
export class ExportedMethod implements Convention {
  readonly facts: Pattern<Facts>[];
  readonly example: Example;
  readonly outline: unknown;
  readonly maxRows: number;
  readonly hasGraph = true;
  readonly #call: ExportedCall;
  readonly #casts: boolean;
  readonly #paths: (readonly Step[])[];
  readonly #sizes: DynamicSizes;
  readonly #guards: Guard[];
  #lastAccepted: Shapes | undefined;

  /** Throws a plain Error for a size or a guard that it cannot read. */
  constructor(
    readonly signature: SignatureDescription,
    call: ExportedCall,
    casts: boolean,
  ) {
    this.#call = call;
    this.#casts = casts;
    this.#paths = leafPaths(call.parameters);
    this.#sizes = new DynamicSizes(call, this.#paths);
    this.#guards = call.guards.map((source) => new Guard(source, call, this.#paths, this.#sizes.minimumShapes));
    this.facts = factsOfCall(call, casts);
    this.example = exampleOfCall(call);
    this.outline = buildTree(call.result, () => null);
    this.maxRows = this.#sizes.maxRows;
  }

  get uncheckedGuards(): string[] {
    return this.#guards.filter(({ isUncheckable }) => isUncheckable).map(({ text }) => text);
  }

  describeSizes(): string[] {
    // The description of the sizes already says which ones are equal, so leave out guards that say only that.
    const guards = this.#guards.filter(({ text }) => !/^\S+\.size\(\d+\) == \S+\.size\(\d+\)$/.test(text));
    return [...this.#sizes.describe(), ...guards.map(({ text }) => text)];
  }

  check(args: readonly Value[]): void {
    const shapes: (readonly number[])[] = [];
    const { parameters } = this.#call;
    for (const [index, tree] of parameters.children.entries()) {
      this.#visit(tree, args[index] as Value, shapes, () => [parameters.steps[index] as Step]);
    }
    if (this.#lastAccepted?.every((shape, leaf) => sameItems(shape, shapes[leaf] as number[]))) return;
    this.#sizes.check(shapes);
    for (const guard of this.#guards) guard.check(shapes);
    this.#lastAccepted = shapes;
  }

  /** Checks the arguments again, because batching builds new ones. */
  lower(args: readonly Value[], options: NativeCallOptions | undefined): LoweredCall {
    this.check(args);
    return { args, options };
  }

  explain(failure: Failure): Failure {
    return failure;
  }

  #visit(tree: Tree, value: Value, shapes: (readonly number[])[], steps: () => Step[]): void {
    if (tree.kind === 'leaf') {
      shapes[tree.index] = this.#sizesOf(tree.index, value);
      return;
    }
    // The signature does not catch every mismatch: a dict with integer keys and mixed values is typed only as a union.
    if (!isContainer(value) || (value.kind !== 'dict' && value.items.length < tree.steps.length)) {
      throw refuse({ steps: steps() }, `expected a container of ${listNames(tree.steps)}.`);
    }
    const items = value.kind === 'dict' ? inExportedOrder(tree, value.keys, value.items, steps) : value.items;
    for (const [index, child] of tree.children.entries()) {
      this.#visit(child, items[index] as Value, shapes, () => [...steps(), tree.steps[index] as Step]);
    }
  }

  #sizesOf(index: number, value: Value): readonly number[] {
    const leaf = this.#call.inputs[index] as ExportedLeaf;
    const expected = (what: string) => refuse({ steps: this.#paths[index] as Step[] }, `expected ${what}`);
    if (leaf.kind === 'integer') {
      if (typeof value !== 'bigint') throw expected('an int.');
      return [Number(value)];
    }
    if (leaf.kind === 'fixed') {
      const fixed =
        typeof value === 'bigint' && Number.isInteger(leaf.value) ? BigInt(leaf.value as number) : leaf.value;
      const given = value instanceof Uint8Array ? Buffer.from(value).toString() : value;
      if (given === fixed || Object.is(given, fixed)) return NO_SIZES;
      const fix = 'To vary it, export it as a tensor, or as a dynamic int.';
      throw expected(`${inspect(leaf.value)}, the value that the model was exported with. ${fix}`);
    }
    if (leaf.kind !== 'tensor' || !isDense(value)) throw expected('a Tensor.');
    const { dtype, shape } = value;
    // The `tensors` option can override `facts`, and joined batches bypass them, so check the dtype and shape here too.
    if (isRecast(leaf, this.#casts) ? DTYPE_INFO[dtype].category !== 'float' : dtype !== leaf.dtype) {
      throw expected(`a Tensor of ${leaf.dtype}, as the model was exported for, got ${dtype}.`);
    }
    const fits = leaf.sizes.every(({ expression, example }, axis) => expression !== null || shape[axis] === example);
    if (fits && shape.length === leaf.sizes.length) return shape;
    const exported = leaf.sizes.map(({ expression, example }) => (expression === null ? example : -1));
    throw expected(`the shape ${formatShape(exported)}, as the model was exported for, got ${formatShape(shape)}.`);
  }
}
