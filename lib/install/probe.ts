// Run as a process of its own by `install`: a process can open only one LibTorch, and a bad one may crash it.
import { SystemTooOld } from '../runtime/builds.js';
import { loadAddon } from '../runtime/load-addon.js';
import { messageOf } from '../support/text.js';

try {
  const { libtorch, path } = loadAddon();
  console.log(JSON.stringify({ libtorch, addon: path }));
} catch (error) {
  const cause = (error as Error).cause ?? error;
  console.error(messageOf(cause));
  if (cause instanceof SystemTooOld) console.log(SystemTooOld.name);
  process.exitCode = 1;
}
