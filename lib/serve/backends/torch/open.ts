import type { Backend, BackendContext } from '../backend.js';
import { GeneratingBackend } from './generating-backend.js';
import { closeInstances, type Instance, openInstances } from './instances.js';
import { TorchBackend } from './torch-backend.js';

/** A file whose manifest says that it generates is served as a generator, unless one of its methods was asked for. */
export async function openTorchBackend(context: BackendContext): Promise<Backend> {
  const instances = await openInstances(context);
  try {
    const { model } = instances[0] as Instance;
    const generates = !context.source.source.origin.method && model.manifest.get('generation');
    return generates ? new GeneratingBackend(context, instances) : new TorchBackend(context, instances);
  } catch (error) {
    await closeInstances(instances);
    throw error;
  }
}
