// `run` on raw input, for the files that `export` makes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectClose, readAnswers, temporaryFolder } from '../../helpers/index.js';
import { sound, wavFile } from '../../tasks/sound.js';
import { picture, pictureAnswers, picturePath, plain, rounding, taskFile, textAnswers } from '../../tasks/support.js';
import { cli } from '../cli.js';

const { texts, query } = textAnswers;

async function run(name: string, ...args: string[]) {
  const { code, stdout, stderr } = await cli(['run', taskFile(name), ...args]);
  return {
    code,
    stderr,
    lines: stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  };
}

function written(name: string, bytes: Buffer): string {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, bytes);
  return path;
}

test.each([
  ['sentiment', [texts[0], '--top-k', '2'], textAnswers.sentiment.texts[0].slice(0, 2)],
  ['entities', [textAnswers.entities[1].text], textAnswers.entities[1].entities],
  ['prompted', [texts[0]], { embedding: plain([textAnswers.embedders.prompted.plain[0]]) }],
  ['judge', [query, '--pair', texts[0]], { scores: [textAnswers.rerankers.judge[0]] }],
])("--prompt gives Python's answer for %s", async (name, args, expected) => {
  expectClose((await run(name, '--prompt', ...args)).lines, [expected], rounding);
});

test('each picture gets a line, and one that cannot be read keeps its place', async () => {
  const cut = written('cut.jpg', picture('photo.jpg').subarray(0, -200));
  const { code, stderr, lines } = await run(
    'vit',
    picturePath('turned6.jpg'),
    cut,
    'absent.jpg',
    picturePath('grey.png'),
  );
  expect([code, stderr]).toEqual([1, expect.stringMatching(/cut\.jpg: .*damaged or cut short/)]);
  expectClose([lines[0], lines[3]], [pictureAnswers.vit['turned6.jpg'], pictureAnswers.vit['grey.png']], rounding);
  expect(lines.slice(1, 3).map(({ error }) => error.file)).toEqual([cut, 'absent.jpg']);
});

test('a detector takes --threshold, and a Whisper a WAV file and --language', async () => {
  const [objects] = (await run('detr', picturePath('photo.jpg'), '--threshold', '0')).lines;
  expect(objects.map(({ box }) => box)).toEqual(pictureAnswers.detr['photo.jpg'].map(({ box }) => box));
  const { length, seed, transcript } = readAnswers('tasks/transcriber').whisper.find(
    ({ options }) => options.language === 'de',
  );
  const { lines } = await run('whisper', written('speech.wav', wavFile(sound(length, seed))), '--language', 'de');
  expect(lines).toMatchObject([{ text: transcript.text, language: 'de' }]);
});

test.each([
  [['sentiment', picturePath('photo.jpg')], 'needs a file that export made for one of image-classification'],
  [['vit', picturePath('photo.jpg'), '--language', 'de'], '--language is not for this model'],
  [['vit', picturePath('photo.jpg'), '--seed', '1'], '--seed goes with --prompt'],
  [['sentiment', '--prompt', 'a', '--threshold', '1'], '--threshold goes with a sound or a picture'],
])('%j is refused', async (args, words) => {
  expect(await run(...args)).toEqual({ code: 1, lines: [], stderr: expect.stringContaining(words) });
});
