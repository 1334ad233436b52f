import type { ModelDescription, NativeMethod } from '../../bridge/descriptions.js';
import { PathMatcher } from '../../values/schema/paths.js';
import type { Convention, Format } from '../common/contract.js';
import { missingOperator } from '../operators/operators.js';
import { deviceFor } from './device.js';
import { differenceFromExample, factsFromExample } from './examples.js';
import { summariseArchive } from './summary.js';

/** The addon takes a TorchScript method's arguments as they are. */
export function scriptConvention(
  path: string,
  { signature, outline, dtypeParameters }: NativeMethod,
  { examples }: ModelDescription,
): Convention {
  const stored = Object.hasOwn(examples, path) ? examples[path] : undefined;
  // An example that was given by keyword is stored without its names, so it cannot be matched to the parameters.
  const example = stored?.args.length === signature.parameters.length ? stored : undefined;
  return {
    signature,
    outline,
    example,
    facts: [
      ...(example ? factsFromExample(signature, example) : []),
      ...signature.parameters.flatMap(({ name }, position) =>
        dtypeParameters.includes(position) ? { steps: [name], value: { isDType: true, accepted: 'float32' } } : [],
      ),
    ],
    maxRows: Number.POSITIVE_INFINITY,
    hasGraph: true,
    lower: (args, options) => ({ args, options }),
    explain(failure, args, facts) {
      if (failure.code !== 'ERR_TORCH_EXECUTION') return failure;
      const missing = missingOperator(failure);
      if (missing || !example) return missing ?? failure;
      const known = new PathMatcher(facts);
      const difference = signature.parameters
        .map(({ name }, index) => differenceFromExample(args[index] ?? null, known.step(name), [name]))
        .find(Boolean);
      return difference ? { ...failure, message: `${failure.message.replace(/\.?$/, '.')} ${difference}` } : failure;
    },
  };
}

export const torchScript: Format = {
  name: 'torchscript',
  title: 'TorchScript',
  platform: 'pytorch_libtorch',
  matches: (names) =>
    [/^[^/]*\/constants\.pkl$/, /^[^/]*\/data\.pkl$/].every((each) => names.some((name) => each.test(name))),
  open: (source) => ({
    device: (wanted) => deviceFor(source, wanted),
    native: { format: 'torchscript' },
    convention: scriptConvention,
  }),
  summarise: summariseArchive,
};
