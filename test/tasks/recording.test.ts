import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { readRecording } from '../../dist/tasks/sound/recording.js';
import { joined } from '../../dist/tasks/sound/samples.js';
import { expectError, modelPath, readAnswers } from '../helpers/index.js';
import { sound, wavFile } from './sound.js';

const { files, rates } = readAnswers('tasks/sounds');
const file = (name: string) => readFileSync(modelPath(`tasks/sounds/${name}`));

async function read(given, { maxSeconds = 10_800, signal = undefined as AbortSignal | undefined } = {}) {
  const parts: Float32Array[] = [];
  for await (const part of readRecording(given, { sampleRate: 16_000, maxSeconds })(signal)) parts.push(part);
  return joined(parts);
}

function expectSamples(actual: Float32Array, { length, stride, samples }, tolerance: number) {
  expect(actual.length).toBe(length);
  const errors = Array.from(samples.data, (each: number, at) => Math.abs(actual[length - 1 - at * stride] - each));
  expect(Math.max(...errors)).toBeLessThan(tolerance);
}

const refused = (given, message, options = {}) =>
  expectError(() => read(given, options), { code: 'ERR_TORCH_ARGUMENT', message });

test.each(Object.keys(files))("%s gives FFmpeg's samples, mixed and resampled as by the pipeline", async (name) => {
  // audio-decode divides a positive sample by 127 or 32,767, where FFmpeg divides by 128 or 32,768.
  // For ADPCM the two round each step in their own way.
  expectSamples(await read(file(name)), files[name], { 'u8.wav': 1 / 127, 'adpcm.wav': 1e-3 }[name] ?? 1e-4);
});

test.each(rates)('samples at $rate Hz are resampled as by torchaudio', async ({ rate, input, ...expected }) => {
  const samples = new Float32Array(input).map((_, index) => Math.sin(index * index * (1.5 / input)));
  expectSamples(await read({ samples, sampleRate: rate }), expected, 1e-6);
});

test('a large WAV file is decoded on a thread, to the same samples', async () => {
  const samples = sound(1_200_000, 0);
  const [fromFile, fromSamples] = [await read(wavFile(samples, 8000)), await read({ samples, sampleRate: 8000 })];
  expect(Buffer.from(fromFile.buffer).equals(Buffer.from(fromSamples.buffer))).toBe(true);
});

test("a file may be an ArrayBuffer or a view, have tags, or leave a WAV's size open", async () => {
  const wav = file('s24.wav');
  const piped = Buffer.from(wav);
  piped.writeUInt32LE(0xffffffff, piped.indexOf('data') + 4);
  for (const each of [new Uint8Array(wav).buffer, Buffer.concat([Buffer.alloc(3), wav]).subarray(3), piped]) {
    expectSamples(await read(each), files['s24.wav'], 1e-4);
  }
  const tags = [Buffer.from('ID3\x03\0\0\0\0\0\x02..'), file('stereo.flac'), Buffer.from('TAG'.padEnd(128))];
  expectSamples(await read(Buffer.concat(tags)), files['stereo.flac'], 1e-4);
});

test('a signal ends the decoding', async () => {
  const signal = AbortSignal.timeout(100);
  await expect(read(file('hours.flac'), { maxSeconds: Infinity, signal })).rejects.toThrow('timeout');
});

describe('refusals', () => {
  test('a small file of four hours is refused by its header, and without one as it is decoded', async () => {
    const hours = file('hours.flac');
    expect(() => readRecording(hours, { sampleRate: 16_000, maxSeconds: 10_800 })).toThrow('10800 seconds');
    await refused(hours.fill(0, 22, 26), /limit of 60 seconds/, { maxSeconds: 60 });
    await refused(file('stereo.mp3'), /limit of 1 seconds/, { maxSeconds: 1 });
    await refused(new Float32Array(16_001), /limit of 1 seconds/, { maxSeconds: 1 });
  });

  test.each(['s16.wav', 'stereo.flac', 'vorbis.ogg', 'voice.opus'])('%s, cut short', async (name) => {
    await refused(file(name).subarray(0, -1500), /damaged or cut short/);
    await refused(file(name).subarray(0, 20), /damaged or cut short/);
  });

  test('damage within a file', async () => {
    await refused(file('stereo.flac').fill(7, 12_000, 12_100), /damaged or cut short/);
    await refused(file('mono.mp3').fill(0, 10), /no sound can be decoded/);
    await refused(file('s16.wav').fill(0, 32, 34), /WAV file is damaged/);
  });

  test('samples that are not numbers', async () => {
    const samples = sound(20_000, 0).fill(Number.NaN, 17_000);
    await refused(samples, /sample 17000 is NaN/);
    await refused(wavFile(samples), /sample 17000 is NaN/);
  });

  test('what is not a sound', async () => {
    await refused('speech.wav', /Read the file first/);
    await refused(Buffer.from('Hello'), /not a known kind of file/);
    await refused(Buffer.from('\0\0\0\x18ftypM4A '), /M4A files are not read/);
    await refused({ samples: new Float32Array(9) }, /sampleRate/);
    await refused({ samples: [0, 1], sampleRate: 8000 }, /sound\.samples/);
    await refused({ samples: [new Float32Array(9), new Float32Array(8)], sampleRate: 8000 }, /differ in length/);
    await refused(wavFile(new Float32Array(9), 1), /sample rate is 1,/);
  });
});
