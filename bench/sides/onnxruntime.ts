import { InferenceSession, Tensor } from 'onnxruntime-node';
import { elementsOf, type InputSpec } from '../support/workloads.js';
import { settings, takeTurns } from './turns.js';

async function main(): Promise<void> {
  const session = await InferenceSession.create(settings.file, { intraOpNumThreads: settings.threads });
  await takeTurns(({ inputs, freshInput }) => {
    const feeds = Object.fromEntries(
      inputs.map((spec) => [spec.name, new Tensor(spec.dtype, elementsOf(spec), spec.shape)]),
    );
    const first = inputs[0] as InputSpec;
    const data = elementsOf(first);
    return {
      // It has no synchronous call: run() blocks the event loop and then resolves.
      call: () => session.run(freshInput ? { x: new Tensor(first.dtype, data, first.shape) } : feeds),
      elements: (result) => Object.values(result as object)[0].data,
    };
  });
}

void main();
