import { describe, expect, test } from 'vitest';
import { Manifest } from '../../dist/formats/manifest/manifest.js';
import { generator } from '../../dist/generate/index.js';
import { load, tensor } from '../../dist/index.js';
import { transcriber } from '../../dist/tasks/index.js';
import { readRecording } from '../../dist/tasks/sound/recording.js';
import { Spectrogram } from '../../dist/tasks/sound/spectrogram.js';
import { Whisper } from '../../dist/tasks/sound/whisper.js';
import { WhisperTranscriber } from '../../dist/tasks/transcriber.js';
import { read } from '../generate/support.js';
import { expectClose, expectError, modelPath, readAnswers } from '../helpers/index.js';
import { sound, wavFile } from './sound.js';
import { open } from './support.js';

const answers = readAnswers('tasks/transcriber');
const code = 'ERR_TORCH_ARGUMENT';

const transcribe = (speech, { length, seed, options }, more = {}) =>
  speech.transcribe(sound(length, seed), { ...options, ...more });

describe("beside transformers' pipeline", () => {
  test.each(['whisper', 'whisper_english'])('%s gives its text, language and times', async (name) => {
    const speech = transcriber(await open(name));
    const made = await Promise.all(answers[name].map((each) => transcribe(speech, each)));
    for (const [index, { length, transcript }] of answers[name].entries()) {
      const { text, language, segments, chunks } = transcript;
      expect(made[index]).toMatchObject({ text, language, segments, duration: length / 16_000 });
      expect(made[index].segments[0].start).toBe(chunks[0].start);
    }
  });

  test("a file's own language, task, beams and length are the defaults", async () => {
    const speech = transcriber(await open('whisper_own'));
    for (const each of answers.whisper_own) {
      const { text, language } = each.transcript;
      expect(await transcribe(speech, each)).toMatchObject({ text, language });
    }
  });

  test.each(answers.features)('the spectrogram of $length samples is that of the whole', async (expected) => {
    const model = await open('whisper');
    const { length, frames, parts } = expected;
    const samples = sound(length, 0).map((each, index) => (index < length >> 1 ? each / 1024 : each));
    const recording = readRecording(samples, { sampleRate: 16_000, maxSeconds: Infinity });
    await using spectrogram = new Spectrogram(model, new Whisper(model).audio, recording, undefined);
    await spectrogram.measure();
    expect(spectrogram.frames).toBe(frames);
    for (const { start, values } of parts) {
      const window = await spectrogram.window(start);
      expectClose(window.slice(2, 0, values.shape[1]).squeeze(0), values, { atol: 1e-4, rtol: 0 });
    }
  });

  test.each(['whisper', 'whisper_own'])('the generator follows the return_timestamps of %s', async (name) => {
    const model = await open(name);
    const inputs = await model.method('features').call(tensor(sound(32_000, 0), [1, 32_000]));
    const { startTokens, endTokens } = model.manifest.get('generation');
    const expected = answers.generated[name].slice(startTokens.length).filter((id) => !endTokens.includes(id));
    expect((await read(generator(model).generate([], { inputs }))).ids).toEqual(expected);
  });
});

test('a file of manifest version 1 works from the tokens that its tokenizer names', async () => {
  const model = await open('whisper');
  const { audio, ...fields } = JSON.parse(model.extraFiles['libtorch-node.json'].toString());
  const older = { ...fields, version: 1, audio: { sampleRate: audio.sampleRate, maxSamples: audio.maxSamples } };
  const manifest = new Manifest({ 'libtorch-node.json': Buffer.from(JSON.stringify(older)) });
  const whisper = new Whisper({ manifest, methods: model.methods, extraFiles: model.extraFiles });
  const { languages, tasks, timestamps } = audio.transcription;
  expect(whisper.startTokens('German', 'translate').slice(1)).toEqual([languages.de, tasks.translate]);
  expect(whisper.timestamps.firstToken).toBe(timestamps.firstToken);
  for (const lacking of [{ extraFiles: {} }, { methods: ['forward', 'encode'] }]) {
    const make = () => new Whisper({ manifest, methods: model.methods, extraFiles: model.extraFiles, ...lacking });
    await expectError(make, { code: 'ERR_TORCH_MODEL_FILE', message: /Export the model again/ });
  }
});

test('a recording with no sound has no text', async () => {
  const speech = transcriber(await open('whisper'));
  const empty = { text: '', language: 'und', duration: 0, segments: [] };
  expect(await speech.transcribe(new Float32Array())).toEqual(empty);
  expect(await speech.transcribe(wavFile(new Float32Array()))).toEqual(empty);
  const silence = await speech.transcribe(new Float32Array(80_000), { language: 'german' });
  expect(silence).toEqual({ ...empty, language: 'de', duration: 5 });
});

test('a language or a task that the model lacks is refused', async () => {
  const [many, english] = [transcriber(await open('whisper')), transcriber(await open('whisper_english'))];
  const samples = sound(100, 0);
  await expectError(() => many.transcribe(samples, { language: 'Klingon' }), { code, message: /knows de, en, fr/ });
  await expectError(() => many.transcribe(samples, { task: 'summarize' }), { code, message: /options\.task/ });
  await expectError(() => english.transcribe(samples, { language: 'de' }), { code, message: /only English/ });
  await expectError(() => english.transcribe(samples, { task: 'translate' }), { code, message: /cannot translate/ });
  const [each] = answers.whisper_english;
  const { text } = await transcribe(english, each, { language: 'English', task: 'transcribe' });
  expect(text).toBe(each.transcript.text);
  await using other = await load(modelPath('generate/t5.pt2'));
  await expectError(() => transcriber(other), { code, message: /cannot transcribe/ });
});

test('callers share steps, wait for a turn, and fail or leave alone', async () => {
  const speech = new WhisperTranscriber(await open('whisper'), { maxBatchSize: 3, maxQueueSize: 4 });
  const each = answers.whisper[4];
  const [running, waiting] = [new AbortController(), new AbortController()];
  const reused = sound(each.length, each.seed);
  const outcomes = Promise.allSettled([
    speech.transcribe(reused),
    transcribe(speech, each, { signal: running.signal }),
    speech.transcribe(new Float32Array(9).fill(1e30)),
    transcribe(speech, each, { signal: waiting.signal }),
    ...Array.from({ length: 4 }, () => transcribe(speech, each)),
  ]);
  reused.fill(0);
  expect(speech.stats().queued).toBe(4);
  waiting.abort('left the queue');
  running.abort('left');
  const { text } = each.transcript;
  const [tooLoud, full] = [/far too large/, /4 calls are waiting/].map((words) => expect.stringMatching(words));
  const told = (await outcomes).map(({ value, reason }) => value?.text ?? reason.message ?? reason);
  expect(told).toEqual([text, 'left', tooLoud, 'left the queue', text, text, text, full]);
  expect(Math.max(...Object.keys(speech.stats().batchSizes).map(Number))).toBeGreaterThan(1);
  expect(speech.stats()).toMatchObject({ running: 0, queued: 0 });
});
