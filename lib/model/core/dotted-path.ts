import { text } from '../../values/input/options.js';

/** `layers[0].weight` and `layers.0.weight` are the same attribute. */
export function dottedPath(path: unknown, where: string): string {
  return text(path, where).replace(/\[(?:(\d+)|"([^"]*)"|'([^']*)')\]/g, '.$1$2$3');
}
