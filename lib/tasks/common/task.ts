// What every task has in common.
import { readModel } from '../../generate/tokenizer.js';
import type { Model } from '../../model/model.js';
import { TorchError } from '../../support/errors.js';
import { getOrInsert } from '../../support/objects.js';

/**
 * Makes a function such as `embedder`. It gives one object for each model, so that concurrent calls share the model's
 * work even where the caller writes `embedder(model).embed(...)` each time.
 */
export function oncePerModel<Task>(make: (model: Model) => Task) {
  const made = new WeakMap<Model, Task>();
  return <A extends unknown[], R, N>(model: Model<A, R, N>): Task => {
    const checked = readModel(model);
    return getOrInsert(made, checked, () => make(checked));
  };
}

/** Throws unless `export` made the file for one of these tasks. Returns the one that it was made for. */
export function requireTask<const Name extends string>(model: Model, wanted: readonly Name[], what: string): Name {
  const task = model.manifest.get('task');
  if (wanted.includes(task as Name)) return task as Name;
  const found = task ? `was exported for ${task}` : 'does not say what it is for';
  const fix = `Make one with libtorch-node export --task ${wanted[0]}.`;
  throw new TorchError('ERR_TORCH_ARGUMENT', `This file cannot ${what}: it ${found}. ${fix}`);
}

/** For a file of an earlier release that lacks what a task needs. */
export function exportAgain(missing: string): TorchError {
  const fix = 'Export the model again with this version of libtorch-node.';
  return new TorchError('ERR_TORCH_MODEL_FILE', `This file does not say ${missing}. ${fix}`);
}

export function labelsOf(model: Model): readonly string[] {
  const labels = model.manifest.get('labels');
  if (!labels) throw exportAgain('what its labels are');
  return labels;
}

/** The highest scores first. Equal ones keep their order. */
export const bestFirst = <Item extends { score: number }>(items: Item[], count: number | undefined): Item[] =>
  items.sort((a, b) => b.score - a.score).slice(0, count);
