import type { Path, PathMatcher, Pattern } from '../schema/paths.js';
import type { SignatureDescription } from '../schema/signature.js';
import { resolvePath } from '../schema/type-paths.js';
import { DTYPES, type DType } from '../tensor/dtypes.js';
import { listOf, oneOf, readOptions, record, wholeNumber } from './options.js';

/** A tensor's dtype and shape, which a method's signature does not state. */
export interface TensorDeclaration {
  dtype?: DType;
  /** -1 is any size. */
  shape?: readonly number[];
}

/** What is known about one place in the arguments or the result. */
export interface Facts extends TensorDeclaration {
  /** The keys that a dict must have. */
  keys?: readonly string[];
  /** The keys that a dict has in the traced example, or that the graph reads. */
  seenKeys?: readonly string[];
  /** Called with each key of a dict that has more keys than `keys` lists. */
  onOtherKey?: (key: string) => void;
  /** The dtype and shape come from a traced example. Plain arrays take that dtype, but neither is enforced. */
  example?: boolean;
  /** This int is a torch.dtype, so it may be given by name. */
  isDType?: boolean;
  /** A value that the model accepts here, or for a tensor a shape. Example calls use it. */
  accepted?: unknown;
}

/** The patterns of a `tensors` option, from the most wildcards to the fewest, so that specific ones win. */
export function readDeclarations(signature: SignatureDescription, tensors: Record<Path, unknown>): Pattern<Facts>[] {
  const wildcards = ({ steps }: Pattern<Facts>) => steps.filter((step) => step === null).length;
  return Object.entries(record(tensors, 'tensors'))
    .map(([path, declaration]) => ({
      steps: resolvePath(signature, 'tensors', path, ({ kind }) => kind === 'tensor' || kind === 'any'),
      value: readOptions(`tensors[${JSON.stringify(path)}]`, declaration, {
        dtype: oneOf(DTYPES),
        shape: listOf(wholeNumber(-1)),
      }),
    }))
    .sort((a, b) => wildcards(b) - wildcards(a));
}

/** The facts about one path and the paths below it. */
export type FactsAt = PathMatcher<Facts> | undefined;

/** Merges the facts about one tensor. Later facts override earlier ones. */
export function tensorFrom(facts: readonly Facts[] = []): TensorDeclaration & { example: boolean } {
  const shaped = facts.findLast(({ shape }) => shape);
  const example = (shaped ?? facts.findLast(({ dtype }) => dtype))?.example ?? false;
  return { dtype: facts.findLast(({ dtype }) => dtype)?.dtype, shape: shaped?.shape, example };
}
