import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { python } from '../../scripts/python.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { type RunningServer, spawnServer } from '../../scripts/serving.js';
import {
  file,
  input,
  inputOf,
  inputsOf,
  outputsOf,
  rankerConfig,
  start,
  tensorOf,
  writeTree,
} from '../serve/support.js';
import { expectClose, readAnswers, root } from '../support/index.js';

const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd: root })).stdout;
const repository = (config) => ({ 'ranker/1/model.pt': { model: 'ranker' }, 'ranker/config.pbtxt': config });

let interpreter: string;
let folder: string;
let server: RunningServer;
beforeAll(async () => {
  interpreter = python('mlserver');
  folder = writeTree(repository(rankerConfig), mkdtempSync(join(tmpdir(), 'libtorch-node-test-')));
  server = await spawnServer([folder, ...['echo', 'words', 'scorer', 'bright'].map(file), '--model-control']);
});
afterAll(async () => {
  expect(await server.stop()).toBe(0);
  rmSync(folder, { recursive: true });
});

describe('tritonclient', () => {
  const inBothForms = ['datatypes', 'text', 'ragged', 'extras'].flatMap((name) => [
    [name, 'binary'],
    [name, 'json'],
  ]);
  test.each([...inBothForms, ['management', 'json']])('%s in %s', async (name, form) => {
    expect(await run(interpreter, 'test/real/serve_tritonclient.py', new URL(server.url).host, name, form)).toBe(
      'agrees\n',
    );
  });
});

describe.each([[[]], [['--binary-data']]])('mlserver infer %j', (flags) => {
  async function infer(model, requests, ...more) {
    const lines = requests.map((inputs) => `${JSON.stringify({ inputs })}\n`).join('');
    const scratch = writeTree({ 'in.txt': lines });
    const files = ['-i', join(scratch, 'in.txt'), '-o', join(scratch, 'out.txt')];
    const mlserver = join(dirname(interpreter), 'mlserver');
    await run(mlserver, 'infer', '-u', new URL(server.url).host, '-m', model, ...files, ...flags, ...more);
    const answers = readFileSync(join(scratch, 'out.txt'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    for (const answer of answers) expect(answer.error).toBeUndefined();
    return answers.sort((a, b) => a.parameters.batch_index - b.parameters.batch_index).map(({ outputs }) => outputs);
  }

  test('BYTES, with two requests to a call', async () => {
    const texts = (...data) => [input('texts', 'BYTES', [data.length], data)];
    const answers = await infer('words', [texts('ab', ''), texts('é')], '--batch-size', '2');
    expect(answers.map((outputs) => outputs.map(({ data }) => data))).toEqual([
      [
        ['ab!', '!'],
        [2, 0],
      ],
      [['é!'], [2]],
    ]);
  });

  test('ragged columns, and a list back', async () => {
    const cases = Object.values(readAnswers('serve/ranker'));
    const answers = await infer(
      'ranker',
      cases.map(({ args }) => inputsOf(args[0])),
    );
    // It gives every vector a second axis.
    const vectors = answers.map((outputs) => outputs.map((each) => tensorOf({ ...each, shape: [each.data.length] })));
    expectClose(
      vectors,
      cases.map(({ result }) => result),
    );
  });

  test("an image's results are not cut to one row", async () => {
    const [[spots]] = await infer('bright', [[input('images', 'FP32', [1, 4], [1, 0, 1, 1])]]);
    expect(spots).toMatchObject({ shape: [1, 3, 1], data: [0, 2, 3] });
  });
});

test('curl', async () => {
  const { args, result } = readAnswers('serve/scorer')['two rows'];
  const body = JSON.stringify({ inputs: [inputOf('x', args[0])] });
  for (const flags of [[], ['--compressed', '-H', 'Expect: 100-continue']]) {
    const answer = await run(
      'curl',
      '-sS',
      '--fail-with-body',
      ...flags,
      '-d',
      body,
      `${server.url}/v2/models/scorer/infer`,
    );
    expectClose(tensorOf(JSON.parse(answer).outputs[0]), result);
  }
});

test("a compiled package takes Triton's INPUT__n by leaf", async () => {
  exportReal('minilm');
  exportReal('minilm_pt2');
  const { args, result } = readAnswers(realPath('minilm')).singles[0];
  const inputs = [args[0].input_ids, args[0].attention_mask].map((each, index) => inputOf(`INPUT__${index}`, each));
  const config = `platform: "torch_aoti" max_batch_size: 8 output { name: "RESULT" data_type: TYPE_FP32 dims: 384 }
    ${inputs.map(({ name }) => `input { name: "${name}" data_type: TYPE_INT64 dims: -1 }`).join(' ')}`;
  const client = await start(
    writeTree({ 'm/1/model.pt2': readFileSync(realPath('minilm.pt2')), 'm/config.pbtxt': config }),
  );
  expectClose(tensorOf(outputsOf(await client.infer('m', inputs))[0]), result, { atol: 1e-5 });
});

test('the repository with a string column added is refused at load, by that name', async () => {
  const config = `${rankerConfig}input { name: "country" data_type: TYPE_STRING dims: [ -1 ] }`;
  await expect(spawnServer([writeTree(repository(config))])).rejects.toThrow(/exited with 1.*"country".*List\[str\]/s);
});
