import { resolve } from 'node:path';
import type { Failure } from '../../bridge/failures.js';
import { loadAddon } from '../../runtime/load-addon.js';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import type { ModelSource } from '../archive/bytes.js';
import { openOperatorLibrary } from './libraries.js';
import { preferRealTorchvision, torchvisionRemedy } from './torchvision.js';

/** Opens the given libraries, and then torchvision if the model uses it. */
export function provideOperators(source: ModelSource, libraries: readonly string[]): void {
  // Load the addon first, so that a missing LibTorch is not reported as a problem with a library.
  loadAddon();
  for (const path of libraries) {
    try {
      openOperatorLibrary(resolve(path));
    } catch (cause) {
      const fix = 'Check the path, and that it was built for this version of LibTorch.';
      throw new TorchError('ERR_TORCH_OPERATOR', `opLibraries: cannot load ${path}: ${messageOf(cause)}. ${fix}`, {
        cause,
      });
    }
  }
  preferRealTorchvision(source);
}

/** LibTorch gives no code for a missing operator or class, so its messages are matched. */
const MISSING =
  /(?:Unknown builtin op:|Could not find schema for) ([\w:]+)|Unknown type name '__torch__\.torch\.classes\.([\w.]+)'/;

export function remedyFor(name: string): string {
  if (/^(aten|prim)::/.test(name)) return 'The file comes from a newer PyTorch: install a LibTorch of that version.';
  return name.startsWith('torchvision::') ? torchvisionRemedy() : 'Pass the library that defines it in opLibraries.';
}

/** If the failure was caused by a missing operator or C++ class, returns a failure that names it. */
export function missingOperator({ message }: Failure): Failure | undefined {
  const [, operator, name = operator] = MISSING.exec(message) ?? [];
  if (!name) return undefined;
  return { code: 'ERR_TORCH_OPERATOR', message: `The model needs ${name}, which is not loaded. ${remedyFor(name)}` };
}
