import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { transcriber } from '../../dist/tasks/index.js';
import { exportedFile, realPath } from '../../scripts/real.js';
import { root } from '../helpers/index.js';
import { pythonAnswers } from './support.js';

const WHISPER = 'openai/whisper-tiny';

test("long speeches in English and German, together, give the pipeline's text, language and times", async () => {
  const cases = Object.entries(pythonAnswers('transcripts'));
  await using model = await load(exportedFile(WHISPER), { device: 'cpu' });
  const made = await Promise.all(
    cases.map(([name, { options }]) => transcriber(model).transcribe(readFileSync(realPath(name)), options)),
  );
  expect(made).toMatchObject(cases.map(([, { text, language, segments }]) => ({ text, language, segments })));
  expect(made.filter(({ duration }) => duration > 30).map(({ language }) => language)).toEqual(['en', 'de', 'en']);
});

test('the example prints the segments', () => {
  const { chunks } = pythonAnswers('transcripts')['hello.wav'];
  const args = ['tsx', 'examples/transcribe.mts', exportedFile(WHISPER), realPath('hello.wav')];
  const lines = chunks.map(({ start, end, text }) => `${start.toFixed(2)} to ${end.toFixed(2)}:${text}\n`);
  expect(execFileSync('npx', args, { cwd: root, encoding: 'utf8' })).toBe(lines.join(''));
});
