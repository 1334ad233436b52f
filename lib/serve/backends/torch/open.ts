import type { Backend, BackendContext } from '../backend.js';
import { GeneratingBackend } from './generating-backend.js';
import { loadModel } from './load-model.js';
import { TorchBackend } from './torch-backend.js';

/** A file whose manifest says that it generates is served as a generator, unless one of its methods was asked for. */
export async function openTorchBackend(context: BackendContext): Promise<Backend> {
  const model = await loadModel(context);
  try {
    const { config, source } = context.source;
    const platform = config.platform || model.describe().format.platform;
    const generates = !source.origin.method && model.manifest.get('generation');
    return new (generates ? GeneratingBackend : TorchBackend)(context, model, platform);
  } catch (error) {
    await model.dispose();
    throw error;
  }
}
