import type { Example, ExportedCall, ExportedLeaf } from '../../bridge/descriptions.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern, Step } from '../../values/schema/paths.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { PlainValue } from '../common/example-request.js';
import { buildTree, leafPaths, requiredKeys, type Tree } from '../pytree/tree-spec.js';

/** With the `dtype` option, any float may be given, and floats come back as float32. */
export function isRecast(leaf: ExportedLeaf, casts: boolean): boolean {
  return casts && leaf.kind === 'tensor' && leaf.dtype !== null && DTYPE_INFO[leaf.dtype].category === 'float';
}

function factsOfLeaf(leaf: ExportedLeaf, casts: boolean): Facts[] {
  if (leaf.kind === 'number') return [];
  if (leaf.kind !== 'tensor') return [{ accepted: leaf.kind === 'fixed' ? leaf.value : leaf.size.example }];
  const shape = leaf.sizes.map(({ expression, example }) => (expression === null ? example : -1));
  const accepted = leaf.sizes.map(({ example }) => example);
  if (isRecast(leaf, casts))
    return [
      { dtype: 'float32', example: true },
      { shape, accepted },
    ];
  return [{ ...(leaf.dtype && { dtype: leaf.dtype }), shape, accepted }];
}

function* integerKeys(tree: Tree, steps: readonly Step[]): Generator<Pattern<Facts>> {
  if (tree.kind === 'leaf') return;
  if (tree.kind === 'dict' && typeof tree.steps[0] !== 'string')
    yield { steps, value: { seenKeys: tree.steps.map(String) } };
  for (const [index, child] of tree.children.entries())
    yield* integerKeys(child, [...steps, tree.steps[index] as Step]);
}

/** The keys, dtypes and shapes of a program's arguments, and the dtypes and shapes of its result. */
export function factsOfCall({ parameters, result, inputs, outputs }: ExportedCall, casts: boolean): Pattern<Facts>[] {
  const at = (paths: (readonly Step[])[], leaves: ExportedLeaf[], wanted: (leaf: ExportedLeaf) => boolean) =>
    leaves.flatMap((leaf, index) =>
      wanted(leaf) ? factsOfLeaf(leaf, casts).map((value) => ({ steps: paths[index] as Step[], value })) : [],
    );
  // If a parameter is named `result`, facts about the result would be applied to that parameter.
  const describesResult = !parameters.steps.includes('result');
  return [
    ...requiredKeys(parameters),
    ...integerKeys(parameters, []),
    ...at(leafPaths(parameters), inputs, () => true),
    ...at(leafPaths(result, ['result']), outputs, ({ kind }) => describesResult && kind === 'tensor'),
  ];
}

export function exampleOfCall({ parameters, inputs }: ExportedCall): Example {
  const exampleOfLeaf = (leaf: ExportedLeaf) => {
    if (leaf.kind === 'tensor') return [leaf.dtype, ...leaf.sizes.map(({ example }) => example)].join(' ');
    return new PlainValue(factsOfLeaf(leaf, false)[0]?.accepted);
  };
  return {
    args: parameters.children.map((tree) => buildTree(tree, (leaf) => exampleOfLeaf(inputs[leaf] as ExportedLeaf))),
    strings: [],
  };
}
