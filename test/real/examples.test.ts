import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, onTestFinished, test } from 'vitest';
import { exportedFile, exportReal } from '../../scripts/real.js';
import { expectClose, root, temporaryFolder } from '../helpers/index.js';
import { pythonAnswers } from './support.js';

const command = (file: string, args: string[] = []) => ['--import', 'tsx', `examples/${file}`, ...args];
const run = (file: string, ...args: string[]) =>
  execFileSync(process.execPath, command(file, args), { cwd: root, encoding: 'utf8' });
const [cat, coffee] = ['examples/photos/cat.jpg', 'examples/photos/coffee.jpg'];

test('the demo reads digits as Python does', () => {
  expect(run('demo.ts').match(/9\d\.\d% correct, 100\.0% the same as in Python/g)).toHaveLength(2);
});

test("the embedding service gives Python's embeddings from text", async () => {
  const { sentences, singles } = pythonAnswers('minilm');
  const service = spawn(process.execPath, command('embedding-service.mts'), {
    cwd: root,
    env: { ...process.env, PORT: '0' },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void service.kill());
  const [printed] = await Promise.race([once(service.stdout, 'data'), once(service, 'exit')]);
  const address = String(printed).trim();
  expect(address).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const headers = { 'content-type': 'application/json' };
  const embed = (text) => fetch(`${address}/embed`, { method: 'POST', headers, body: JSON.stringify({ text }) });

  for (let round = 0; round < 4; round++) {
    for (const [i, response] of (await Promise.all(sentences.map(embed))).entries()) {
      expectClose(await response.json(), { embedding: singles[i].result.toArray()[0] }, { atol: 1e-4, rtol: 0 });
    }
  }
  const { requests, modelCalls } = await (await fetch(`${address}/stats`)).json();
  expect(modelCalls).toBeLessThan(requests);
  expect([(await embed(undefined)).status, (await embed('word '.repeat(600))).status]).toEqual([400, 413]);
});

test('the classifier names a cat and a coffee', () => {
  exportReal('resnet18');
  expect(run('classify.mts', cat, coffee)).toMatch(/cat\.jpg: .*cat \(0\.\d+\)\n.*coffee\.jpg: espresso/);
});

test('the detector finds the cup and the spoon, and draws boxes', async () => {
  exportReal('detr');
  const picture = join(temporaryFolder(), 'boxes.png');
  const found = run('detect.mts', coffee, picture).match(/^\w+/gm);
  expect(found).toEqual(expect.arrayContaining(['cup', 'spoon']));
  const pixels = await sharp(picture).removeAlpha().raw().toBuffer();
  const lime = pixels.filter((_, i) => i % 3 === 0 && pixels.readUIntBE(i, 3) === 0x00ff00);
  expect(lime.length).toBeGreaterThan(1000);
});

test('the recommender merges its requests', () => {
  exportReal('recommender');
  const output = run('recommend.mts');
  expect(output).toMatch(/^user 0: \d+(, \d+){4}$/m);
  expect(Number(/200 requests took (\d+)/.exec(output)?.[1])).toBeLessThan(20);
});

test('the audio example hears speech where Python does', () => {
  const { speech } = pythonAnswers('silero').streams.at(-1);
  const traces = run('stream-audio.mts', ...Array(3).fill('.cache/real/vowel.wav')).match(/[.#]+$/gm);
  expect(traces).toEqual(Array(3).fill(speech.map((each) => (each > 0.5 ? '#' : '.')).join('')));
});

test("the chat example gives transformers' answer", () => {
  const { prompt, text } = pythonAnswers('generation').smollm2.find((each) => Array.isArray(each.prompt));
  const printed = run(
    'chat.mts',
    exportedFile('HuggingFaceTB/SmolLM2-135M-Instruct'),
    prompt[0].content,
    prompt[0].content,
  );
  expect(printed).toBe(`${text}\n\n${text}\n`);
});
