// `install` runs this in a child process, because a process can open only one LibTorch, and a bad one may crash it.
import { SystemTooOld } from '../runtime/builds.js';
import { type LoadedAddon, loadAddon } from '../runtime/load-addon.js';
import { messageOf } from '../support/text.js';

/** What this script prints as JSON, unless it crashes. */
export type ProbeResult =
  { libtorch: LoadedAddon['libtorch']; addon: string } | { failure: string; isSystemTooOld: boolean };

function probe(): ProbeResult {
  try {
    const { libtorch, path } = loadAddon();
    return { libtorch, addon: path };
  } catch (error) {
    const cause = (error as Error).cause ?? error;
    return { failure: messageOf(cause), isSystemTooOld: cause instanceof SystemTooOld };
  }
}

console.log(JSON.stringify(probe()));
