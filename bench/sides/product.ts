import { configure, load, Tensor, tensor } from '../../dist/index.js';
import { elementsOf } from '../support/workloads.js';
import { settings, takeTurns } from './turns.js';

async function main(): Promise<void> {
  if (settings.fixesThreads) configure({ threads: settings.threads });
  const model = await load(settings.file, { device: settings.device ?? 'cpu', ...settings.options });
  await takeTurns(({ inputs, freshInput, sync, callers = 1 }) => {
    const tensors = inputs.map((spec) => [spec.name, tensor(elementsOf(spec), spec.shape)] as const);
    const only = tensors[0]?.[1] as Tensor;
    const argument = tensors.length > 1 ? Object.fromEntries(tensors) : only;
    const make = freshInput ? () => tensor(only.data, only.shape) : () => argument;
    const batcher = callers > 1 ? model.batcher({ maxBatchSize: callers }) : undefined;
    return {
      call: batcher ? () => batcher.call(make()) : sync ? () => model.forwardSync(make()) : () => model.forward(make()),
      elements: (result) => (result instanceof Tensor ? result : Object.values(result as object)[0]).data,
    };
  });
}

void main();
