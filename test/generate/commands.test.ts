import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runtime } from '../../dist/index.js';
import { cli } from '../cli/cli.js';
import { modelPath, temporaryFolder } from '../helpers/index.js';
import { answers, fileOf } from './support.js';

const [cat, , , chat] = answers.texts;
const run = (name: string, ...args: string[]) => cli(['run', fileOf(name), ...args]);

test('run --prompt streams text, and --chat and --json work', async () => {
  const plain = await run('llama', '--prompt', cat.prompt, '--max-tokens', `${cat.tokens.length}`);
  expect(plain).toEqual({ code: 0, stdout: `${cat.text}\n`, stderr: '' });
  const { stdout } = await run(
    'llama',
    '--prompt',
    chat.prompt[0].content,
    '--chat',
    '--json',
    '--max-tokens',
    `${chat.tokens.length}`,
  );
  expect(JSON.parse(stdout)).toEqual({ text: chat.text, ids: chat.tokens, finishReason: 'length' });
});

test('inspect points from a decoder, and only from one, to the generator', async () => {
  const [decoder, tagger] = await Promise.all(['llama', 'tagger'].map((name) => cli(['inspect', fileOf(name)])));
  expect(decoder.stdout).toMatch(/^Generates .*generator\(model\)/m);
  expect([tagger.code, tagger.stdout]).toEqual([0, expect.not.stringContaining('Generates')]);
});

test.each([
  [['llama', '--seed', '1'], '--seed goes with --prompt'],
  [['llama', '--prompt', 'a', 'input.json'], 'takes the place of an input'],
  [['tagger', '--prompt', 'a', '--top-k', '2'], '--top-k is for a model that generates'],
  [['own', '--prompt', 'a'], 'holds no tokenizer'],
])('run %j is refused', async (args, words) => {
  expect(await run(...args)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(words) });
});

/** Exports over an older file, with a script for an interpreter. It finds its folder in `folder`. */
async function exportWith(source: string) {
  const [tools, target] = [temporaryFolder(), temporaryFolder()];
  const [python, out] = [join(tools, 'python'), join(target, 'out.pt2')];
  const prelude = `const fs = require('node:fs'), folder = process.argv.find((each) => each.startsWith('--folder=')).slice(9);`;
  writeFileSync(python, `#!${process.execPath}\n${prelude}\n${source}`);
  chmodSync(python, 0o755);
  writeFileSync(out, 'older');
  const outcome = await cli(['export', 'some/name', '--python', python, '--out', out]);
  expect(readdirSync(target)).toEqual(['out.pt2']);
  return { ...outcome, written: readFileSync(out) };
}

function delivering(change = (_checks) => {}): string {
  const checks = JSON.parse(readFileSync(modelPath('generate/tagger_checks.json'), 'utf8'));
  change(checks);
  return `fs.copyFileSync(${JSON.stringify(fileOf('tagger'))}, folder + '/model.pt2');
    fs.writeFileSync(folder + '/examples.json', ${JSON.stringify(JSON.stringify(checks))});`;
}

test("export keeps a file that gives the eager model's answers", async () => {
  const { code, stdout, written } = await exportWith(delivering());
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^Wrote .*out\.pt2/)]);
  expect(written.equals(readFileSync(fileOf('tagger')))).toBe(true);
});

function nudge({ calls }) {
  const logits = calls[1].result.logits.$tensor;
  const bytes = Buffer.from(logits[2], 'base64');
  bytes.writeFloatLE(bytes.readFloatLE(8) + 0.01, 8);
  logits[2] = bytes.toString('base64');
}

test.each([
  ['one number differs', () => delivering(nudge), /not kept.*result\.logits: example 2 is off by 0\.01/],
  ['the tokenizer differs', () => delivering(({ texts }) => texts[2].ids.reverse()), /not kept.*--no-tokenizer/],
  [
    'the file is damaged',
    () => `${delivering()} fs.truncateSync(folder + '/model.pt2', 999);`,
    /not kept, because it does not run/,
  ],
  [
    'Python is killed',
    () => `fs.writeFileSync(folder + '/model.pt2', 'half'); process.kill(process.pid, 'SIGKILL');`,
    /out of memory/,
  ],
  ['the user interrupts', () => `process.kill(process.ppid, 'SIGINT'); setTimeout(() => {}, 60000);`, /^$/],
])('export leaves the older file alone when %s', async (_, source, message) => {
  const { code, stderr, written } = await exportWith(source());
  expect([code === 0, stderr, String(written)]).toEqual([false, expect.stringMatching(message), 'older']);
});

test.each([
  [['--python', 'no-such-python'], /no-such-python did not finish.*ENOENT/],
  [['--task', 'poetry'], /must be one of embeddings/],
  [['--out', '.'], /is a folder/],
  [[], /Add --yes to make one in/],
])('export %j is refused in a line or two', async (args, message) => {
  const cwd = temporaryFolder();
  const env = { ...process.env, XDG_CACHE_HOME: temporaryFolder(), LIBTORCH: runtime().path };
  const { code, stderr } = await cli(['export', 'some/name', ...args], { cwd, env });
  expect([code, stderr, readdirSync(cwd)]).toEqual([1, expect.stringMatching(message), []]);
  expect(stderr.trim().split('\n').length).toBeLessThanOrEqual(2);
});
