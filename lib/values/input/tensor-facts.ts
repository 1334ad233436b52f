import type { Path, PathMatcher, Pattern } from '../schema/paths.js';
import type { SignatureDescription } from '../schema/signature.js';
import { resolvePath } from '../schema/type-paths.js';
import { DTYPES, type DType } from '../tensor/dtypes.js';
import { listOf, oneOf, readOptions, record, wholeNumber } from './options.js';

/** What a schema cannot say about a tensor. */
export interface TensorDeclaration {
  dtype?: DType;
  /** -1 is any size. */
  shape?: readonly number[];
}

/** What is known about one place in the arguments or the result. */
export interface Facts extends TensorDeclaration {
  /** The keys that a dict must have. */
  keys?: readonly string[];
  /** The keys that a dict is seen to have, in an example or in the graph. */
  seenKeys?: readonly string[];
  /** Is told every key of a dict that has more than those. */
  onOtherKey?: (key: string) => void;
  /** From a traced file's example: it guides plain arrays, but other dtypes and shapes may work too. */
  example?: boolean;
  /** This int is a torch.dtype, so it may be given by name. */
  isDType?: boolean;
  /** What a made-up call can pass here: a shape for a tensor, and otherwise a value. */
  accepted?: unknown;
}

/** The patterns of a `tensors` option, those with more wildcards first, so that a later one may override. */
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

/** What is known at one place, and below it. */
export type FactsAt = PathMatcher<Facts> | undefined;

/** What the facts about one tensor come to. Later ones override earlier ones. */
export function tensorFrom(facts: readonly Facts[] = []): TensorDeclaration & { example: boolean } {
  const shaped = facts.findLast(({ shape }) => shape);
  const example = (shaped ?? facts.findLast(({ dtype }) => dtype))?.example ?? false;
  return { dtype: facts.findLast(({ dtype }) => dtype)?.dtype, shape: shaped?.shape, example };
}
