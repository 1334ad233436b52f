// Writes the declarations of `ops` and of Tensor's methods, from the schemas of the LibTorch in use.
import { writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { addon } from '../../dist/bridge/addon.js';
import { overloadsOf } from '../../dist/ops/overloads.js';
import { declare } from './declare.js';
import { isOffered, METHODS } from './policy.js';

const HEAD = '// Written by `npm run operators` from the schemas of ATen. Change scripts/operators, not this file.';

function wrapped(names: readonly string[]): string {
  return names.join(' ').replace(/(.{1,116})(?: |$)/g, '\n  $1');
}

/** The text of each file, by its path. */
export function generatedFiles(): Record<string, string> {
  const offered = addon()
    .operatorNames()
    .filter(isOffered)
    .map((name) => [name, overloadsOf(name)] as const)
    .filter(([, overloads]) => overloads.length > 0);
  const lines = (...all: string[]) => `${[HEAD, ...all].join('\n')}\n`;
  return {
    'lib/ops/names.ts': lines(
      `export const OPERATOR_NAMES = \`${wrapped(offered.map(([name]) => name))}\`.trim().split(/\\s+/);`,
      '',
      `export const METHOD_NAMES = \`${wrapped(METHODS)}\`.trim().split(/\\s+/);`,
    ),
    'lib/ops/declarations.ts': lines(
      "import type { DType } from '../values/tensor/dtypes.js';",
      "import type { Int, Rows, Scalar } from '../values/tensor/operands.js';",
      "import type { Tensor } from '../values/tensor/tensor.js';",
      '',
      'export interface Ops {',
      ...offered.flatMap(([name, overloads]) => declare(name, overloads, false)),
      '}',
    ),
    'lib/values/tensor/methods.ts': lines(
      "import type { DType } from './dtypes.js';",
      "import type { Int, Rows, Scalar } from './operands.js';",
      '',
      '/** The parameters are tensors of any dtype, of int64 and of bool. */',
      'export interface TensorMethods<Tensor, Indices, Flags> {',
      ...METHODS.flatMap((name) => declare(name, overloadsOf(name), true)),
      '}',
    ),
  };
}

if (require.main === module) {
  for (const [path, text] of Object.entries(generatedFiles()))
    writeFileSync(resolve(__dirname, '..', '..', path), text);
}
