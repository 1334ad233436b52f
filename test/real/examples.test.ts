import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, onTestFinished, test } from 'vitest';
import { exportedFile, exportReal } from '../../scripts/real.js';
import { expectClose, root, temporaryFolder } from '../helpers/index.js';
import { writeTree } from '../serve/support.js';
import { pythonAnswers } from './support.js';

const command = (file: string, args: string[] = []) => ['--import', 'tsx', `examples/${file}`, ...args];
const run = (file: string, ...args: string[]) =>
  execFileSync(process.execPath, command(file, args), { cwd: root, encoding: 'utf8' });
const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';
const [cat, coffee] = ['examples/photos/cat.jpg', 'examples/photos/coffee.jpg'];

test('the demo reads digits as Python does', () => {
  expect(run('demo.ts').match(/9\d\.\d% correct, 100\.0% the same as in Python/g)).toHaveLength(2);
});

test("the embedding service gives Python's embeddings from text", async () => {
  const { texts, embeddings } = pythonAnswers('tasks');
  const service = spawn(process.execPath, command('embedding-service.mts', [exportedFile(MINILM)]), {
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

  const replies = await Promise.all(texts.map(async (text) => (await (await embed(text)).json()).embedding));
  expectClose(replies, embeddings[MINILM], { atol: 1e-4, rtol: 0 });
  expect([(await embed(undefined)).status, (await embed('word '.repeat(600))).status]).toEqual([400, 400]);
});

test('the classifier names a cat and a coffee', () => {
  const printed = run('classify.mts', exportedFile('microsoft/resnet-50'), cat, coffee);
  expect(printed).toMatch(/cat\.jpg: .*cat \([\d.]+\)\n.*coffee\.jpg: espresso/);
});

test('the detector finds the cup and the spoon, and draws boxes', async () => {
  const picture = join(temporaryFolder(), 'boxes.png');
  const found = run('detect.mts', exportedFile('facebook/detr-resnet-50', 'vision'), coffee, picture).match(/^\w+/gm);
  expect(found).toEqual(expect.arrayContaining(['cup', 'spoon']));
  const pixels = await sharp(picture).removeAlpha().raw().toBuffer();
  const lime = pixels.filter((_, i) => i % 3 === 0 && pixels.readUIntBE(i, 3) === 0x00ff00);
  expect(lime.length).toBeGreaterThan(1000);
});

test('the redactor leaves no part of a name', () => {
  const input = '🙂 Ada Lovelace met Zoë Nguyễn and Przemysław Wojciechowski in London.\n';
  const printed = execFileSync(process.execPath, command('redact.mts', [exportedFile('dslim/bert-base-NER')]), {
    cwd: root,
    input,
  });
  expect(String(printed).replaceAll('█████', 'X')).toBe('🙂 X X met X X and X X in London.\n');
});

test('a question is answered from the right document', () => {
  const folder = writeTree({
    'garden.md': 'Water the tomatoes every morning. The roses need pruning in March.',
    'house/ferry.txt': `${'The harbour is busy in summer. '.repeat(40)}The ferry to the island leaves from Pier 7.`,
  });
  const models = [MINILM, 'cross-encoder/ms-marco-MiniLM-L6-v2', 'HuggingFaceTB/SmolLM2-135M-Instruct'];
  const printed = run(
    'answer.mts',
    ...models.map((name) => exportedFile(name)),
    folder,
    'Where does the ferry leave from?',
  );
  expect(printed).toMatch(/Pier 7.*\n\nFrom house\/ferry\.txt/s);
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
