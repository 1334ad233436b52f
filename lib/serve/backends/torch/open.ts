import type { Finding } from '../../../examples/differences.js';
import { inGenerations } from '../../../examples/generations.js';
import { precisionOf, toleranceFor } from '../../../examples/precision.js';
import { inCalls } from '../../../examples/replay.js';
import { storedExamples } from '../../../examples/stored.js';
import type { Model } from '../../../model/model.js';
import type { Backend, BackendContext } from '../backend.js';
import { GeneratingBackend } from './generating-backend.js';
import { loadModel } from './load-model.js';
import { SERVED_TASKS } from './served-tasks.js';
import { TaskBackend } from './task-backend.js';
import { TorchBackend } from './torch-backend.js';

/** Raw input is left out, since the packages that read it are optional. */
async function compareWithPython(model: Model): Promise<Finding[] | undefined> {
  const examples = storedExamples(model);
  if (!examples) return undefined;
  const tolerance = toleranceFor(precisionOf(model, examples.dtype));
  return [
    ...(await inCalls(model, examples, tolerance, 1)),
    ...(await inGenerations(model, examples.generations, tolerance)),
  ];
}

/** A file is served as what its manifest says that it is for, unless one of its methods was asked for. */
export async function openTorchBackend(context: BackendContext): Promise<Backend> {
  const model = await loadModel(context);
  try {
    const { config, source } = context.source;
    const platform = config.platform || model.describe().format.platform;
    const generates = !source.origin.method && model.manifest.get('generation');
    const tensors = new (generates ? GeneratingBackend : TorchBackend)(context, model, platform);
    const isWhole = !source.origin.method && !config.sequence_batching && !tensors.stateful;
    const task = isWhole ? SERVED_TASKS.get(model.manifest.get('task')) : undefined;
    // A model that was exported by hand may itself take a text under that name.
    const takesItself = tensors.inputs.some(
      ({ name, datatype }) => datatype === 'BYTES' && task?.inputs.includes(name),
    );
    const backend = task && !takesItself ? new TaskBackend(context, model, task, tensors) : tensors;
    return Object.assign(backend, { compareWithPython: () => compareWithPython(model) });
  } catch (error) {
    await model.dispose();
    throw error;
  }
}
