import { dirname, join } from 'node:path';
import { loadAddon } from '../../runtime/load-addon.js';
import { namesIn } from '../../runtime/platform.js';
import { messageOf } from '../../support/text.js';
import type { ModelSource } from '../archive/bytes.js';
import { textsOf } from '../archive/search.js';
import { openOperatorLibrary } from './libraries.js';

/** Why the library beside LibTorch could not be opened. */
let problem: string | undefined;
let opened = false;

/** Looks for torchvision's library beside the LibTorch folder, and in site-packages if LibTorch is a conda prefix. */
function findTorchvision(root: string): string | undefined {
  const pythons = namesIn(join(root, 'lib')).filter((name) => name.startsWith('python'));
  return [dirname(root), ...pythons.map((name) => join(root, 'lib', name, 'site-packages'))]
    .map((parent) => join(parent, 'torchvision'))
    .flatMap((folder) =>
      namesIn(folder).flatMap((name) => (/^_C\b.*\.so$|^_C_stable\./.test(name) ? join(folder, name) : [])),
    )
    .at(0);
}

function usesTorchvision(source: ModelSource): boolean {
  const code = textsOf(source, /\/code\/.*\.py$|\/(aotinductor|models)\/.*\.json$/);
  return code.some((text) => /ops\.torchvision\.|torchvision::/.test(text));
}

/** Opens the real torchvision for a model that uses it. If none can be opened, the built-in operators are used. */
export function preferRealTorchvision(source: ModelSource): void {
  if (opened || problem) return;
  const path = findTorchvision(loadAddon().libtorch.path);
  if (!path || !usesTorchvision(source)) return;
  try {
    openOperatorLibrary(path);
    opened = true;
  } catch (error) {
    problem = `${path} cannot be loaded: ${messageOf(error)}.`;
  }
}

export function torchvisionRemedy(): string {
  if (opened) return 'The torchvision beside LibTorch lacks it: use the version that the model was exported with.';
  return (
    `Only nms and roi_align are built in. ${problem ? `${problem} ` : ''}Run: npx libtorch-node install --with-torchvision, ` +
    "or pass torchvision's _C library, built for this LibTorch, in opLibraries."
  );
}
