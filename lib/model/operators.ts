import { resolve } from 'node:path';
import type { Failure } from '../runtime/addon.js';
import { TorchError } from '../runtime/errors.js';
import { loadAddon } from '../runtime/load-addon.js';
import { messageOf } from '../runtime/platform.js';

export function openOperatorLibraries(paths: readonly string[]): void {
  const { openLibrary } = loadAddon();
  for (const path of paths) {
    try {
      openLibrary(resolve(path));
    } catch (cause) {
      const fix = 'Check the path, and that it was built for this version of LibTorch.';
      throw new TorchError('ERR_TORCH_OPERATOR', `opLibraries: cannot load ${path}: ${messageOf(cause)}. ${fix}`, {
        cause,
      });
    }
  }
}

/** Where a load failed for want of an operator or a C++ class, a failure that says so. */
export function missingOperator({ message }: Failure): Failure | undefined {
  const name = /Unknown builtin op: ([\w:]+)|Unknown type name '__torch__\.torch\.classes\.([\w.]+)'/.exec(message);
  if (!name) return undefined;
  const remedy = /^(aten|prim)::/.test(name[1] ?? '')
    ? 'The file comes from a newer PyTorch: install a LibTorch of that version.'
    : 'Pass the library that defines it in opLibraries.';
  return {
    code: 'ERR_TORCH_OPERATOR',
    message: `The model needs ${name[1] ?? name[2]}, which is not loaded. ${remedy}`,
  };
}
