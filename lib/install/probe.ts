// Run as a process of its own by `install`: a process can open only one LibTorch, and a bad one may crash it.
import { loadAddon } from '../runtime/load-addon.js';
import { messageOf } from '../support/text.js';

try {
  const { libtorch, path } = loadAddon();
  console.log(JSON.stringify({ libtorch, addon: path }));
} catch (error) {
  console.error(messageOf((error as Error).cause ?? error));
  process.exitCode = 1;
}
