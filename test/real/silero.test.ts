import { expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

test("200 streams of the stock silero-vad file merge, and each gets Python's answers", async () => {
  const { streams } = pythonAnswers('silero');
  const model = await loadReal('silero_vad.jit');
  const batcher = model.batcher({ maxBatchSize: 64 });
  const listen = async (at: number) => {
    const { audio, speech } = streams[at % streams.length];
    await new Promise((resolve) => setTimeout(resolve, at));
    await using caller = model.sequence({ batcher });
    const heard = [];
    for (let start = 0; start < audio.data.length; start += 512) {
      heard.push((await caller.forward(tensor(audio.data.subarray(start, start + 512), [1, 512]), 16000)).item());
    }
    expectClose(heard, speech, { atol: 1e-4, rtol: 0 });
  };
  await Promise.all(Array.from({ length: 200 }, (_, at) => listen(at)));
  const { requests, modelCalls } = batcher.stats();
  expect(modelCalls, batcher.explain()).toBeLessThan(requests / 10);
});
