import { dirname, join } from 'node:path';
import { PYTHON_STUB_FILE } from '../../runtime/builds.js';
import { loadAddon } from '../../runtime/load-addon.js';

/** Libraries from Python wheels link to libtorch_python.so but rarely use it, so an empty stub satisfies the loader. */
export function openWithoutPython(path: string): void {
  const { openLibrary, path: addon } = loadAddon();
  try {
    openLibrary(path);
  } catch (error) {
    // The system's loader gives no code, and names the missing library only in its message.
    if (process.platform !== 'linux' || !String(error).includes('libtorch_python.so')) throw error;
    openLibrary(join(dirname(addon), PYTHON_STUB_FILE));
    openLibrary(path);
  }
}
