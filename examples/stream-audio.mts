// Finds the speech in several recordings at once, chunk by chunk, with the stock silero-vad file.
// Each recording is a sequence with its own copy of the model's state. Chunks of different recordings run as one batch.
import { readFileSync } from 'node:fs';
import { load, ops, type Tensor } from 'libtorch-node';

const [RATE, CHUNK, HEADER_BYTES] = [16_000, 512, 44];
const vad = await load<[Tensor, number], Tensor<'float32'>>('.cache/real/silero_vad.jit');
const batcher = vad.batcher({ maxBatchSize: 64 });

/** `file` must be a plain WAV file: mono, 16-bit, 16 kHz. */
async function findSpeech(file: string): Promise<string> {
  const samples = new Int16Array(new Uint8Array(readFileSync(file).subarray(HEADER_BYTES)).buffer);
  const audio = ops.div(samples, 32768).pad([0, (CHUNK - (samples.length % CHUNK)) % CHUNK]);
  await using listener = vad.sequence({ batcher });
  let trace = '';
  for (const chunk of audio.reshape(-1, 1, CHUNK).unbind()) {
    trace += (await listener.forward(chunk, RATE)).item() > 0.5 ? '#' : '.';
  }
  return `${file}: ${trace}`;
}

console.log((await Promise.all(process.argv.slice(2).map(findSpeech))).join('\n'));
