// One runtime streaming silero-vad, in a process of its own. Prints chunks a second and resident MiB.
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import type * as Onnx from 'onnxruntime-node';
import type * as Torch from '../../dist/index.js';
import { realPath } from '../../scripts/real.js';

const [STREAMS, RATE, CHUNK, CONTEXT] = [200, 16_000, 512, 64];
// Only the runtime that is measured may count towards the memory.
const open = createRequire(__filename);
type Stream = (chunk: Float32Array) => Promise<unknown>;

async function ours(): Promise<() => Stream> {
  const { load, tensor }: typeof Torch = open('../../dist/index.js');
  const model = await load(realPath('silero_vad.jit'), { device: 'cpu' });
  const batcher = model.batcher({ maxBatchSize: 64 });
  return () => {
    const caller = model.sequence({ batcher });
    return (chunk) => caller.forward(tensor(chunk, [1, CHUNK]), RATE);
  };
}

/** As silero's own wrapper does it: one session, with each stream's state and context passed in. */
async function onnxruntime(threads: number): Promise<() => Stream> {
  const { InferenceSession, Tensor }: typeof Onnx = open('onnxruntime-node');
  const session = await InferenceSession.create(realPath('silero_vad.onnx'), { intraOpNumThreads: threads });
  const sr = new Tensor('int64', BigInt64Array.of(BigInt(RATE)), []);
  return () => {
    let state: Onnx.Tensor = new Tensor(new Float32Array(256), [2, 1, 128]);
    const window = new Float32Array(CONTEXT + CHUNK);
    return async (chunk) => {
      window.copyWithin(0, CHUNK).set(chunk, CONTEXT);
      state = (await session.run({ input: new Tensor(window, [1, window.length]), state, sr })).stateN as Onnx.Tensor;
    };
  };
}

async function main(side: string | undefined): Promise<void> {
  const start = await (side === 'ours' ? ours() : onnxruntime(side === 'one-thread' ? 1 : availableParallelism()));
  const streams = Array.from({ length: STREAMS }, start);
  const chunks = Array.from({ length: 97 }, () => Float32Array.from({ length: CHUNK }, () => Math.random() - 0.5));
  const rateOver = async (seconds: number) => {
    const began = performance.now();
    let count = 0;
    const listen = async (stream: Stream) => {
      while (performance.now() < began + 1000 * seconds) await stream(chunks[count++ % chunks.length] as Float32Array);
    };
    await Promise.all(streams.map(listen));
    return (1000 * count) / (performance.now() - began);
  };
  await rateOver(1);
  console.log(await rateOver(2), process.memoryUsage.rss() / 2 ** 20);
}

void main(process.argv[2]);
