import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { python } from '../../scripts/python.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { type RunningServer, spawnServer } from '../../scripts/serving.js';
import { expectClose, readAnswers, root } from '../helpers/index.js';
import {
  ensembleOf,
  entry,
  file,
  input,
  inputOf,
  inputsOf,
  outputsOf,
  rankerConfig,
  start,
  stepFiles,
  tensorOf,
  writeTree,
} from '../serve/support.js';

const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd: root })).stdout;
const repository = (config) => ({ 'ranker/1/model.pt': { model: 'ranker' }, 'ranker/config.pbtxt': config });

const SCORES = `max_batch_size: 8 ${entry('input', 'x', '4')} ${entry('output', 'y', '3')}`;
const TEXTS = (side, name) => entry(side, name, '3', '', 'STRING');
/** Between them they use every field of a config that we read. */
const MODELS = {
  'scores/1/model.pt': { model: 'scorer' },
  'scores/labels': 'a',
  'scores/config.pbtxt': `max_batch_size: 8 default_model_filename: "model.pt" version_policy { specific { versions: 1 } }
    ${entry('input', 'x', '4', 'format: FORMAT_NONE reshape { shape: 4 }')}
    ${entry('output', 'y', '3', 'label_filename: "labels" reshape { shape: 3 }')}
    instance_group { name: "g" count: 2 kind: KIND_CPU } instance_group { kind: KIND_GPU gpus: 1 passive: true }
    dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 100 default_queue_policy {
      timeout_action: DELAY default_timeout_microseconds: 5 allow_timeout_override: true max_queue_size: 500 } }
    parameters { key: "INFERENCE_MODE" value { string_value: "true" } }
    model_warmup { name: "w" batch_size: 2 count: 2 inputs { key: "x" value { data_type: TYPE_FP32 dims: 4 random_data: true } } }`,
  'recurrent/1/model.pt': { model: 'recurrent' },
  'recurrent/config.pbtxt': `max_batch_size: 8 ${entry('input', 'x', '2')} ${entry('output', 'y', '3')} sequence_batching {
    max_sequence_idle_microseconds: 60000000 oldest { max_candidate_sequences: 9 max_queue_delay_microseconds: 100 } }`,
  'controlled/1/model.pt': { model: 'controlled' },
  'controlled/config.pbtxt': `max_batch_size: 8 ${entry('input', 'x', '1')} ${entry('output', 'OUTPUT__0', '1')}
    sequence_batching { direct { max_queue_delay_microseconds: 7 }
      control_input { name: "start" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } }
      control_input { name: "end" control { kind: CONTROL_SEQUENCE_END fp32_false_true: [0, 1] } }
      control_input { name: "ready" control { kind: CONTROL_SEQUENCE_READY bool_false_true: [false, true] } }
      control_input { name: "key" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT64 } }
      state { input_name: "total" output_name: "OUTPUT__2" data_type: TYPE_FP32 dims: 1
        initial_state { name: "zero" data_type: TYPE_FP32 dims: 1 zero_data: true } } }`,
  'shaped/1/model.pt': { model: 'words' },
  'shaped/config.pbtxt': `max_batch_size: 4 ${TEXTS('input', 'texts')} ${TEXTS('output', 'loud')}
    ${entry('input', 'suffix', '1', 'optional: true allow_ragged_batch: true', 'STRING')}`,
  ...stepFiles('same', 'export default ({ x }) => ({ y: x });', SCORES.replace('[3]', '[4]')),
  'piped/config.pbtxt': ensembleOf(SCORES, ['same', { x: 'x' }, { y: 't' }], ['scores', { x: 't' }, { y: 'y' }, 1]),
};

let interpreter: string;
let folder: string;
let server: RunningServer;
beforeAll(async () => {
  interpreter = python('mlserver');
  folder = writeTree({ ...repository(rankerConfig), ...MODELS }, mkdtempSync(join(tmpdir(), 'libtorch-node-test-')));
  server = await spawnServer([
    folder,
    ...['echo', 'words', 'scorer', 'bright'].map(file),
    '--model-control',
    '--grpc-port',
    '0',
  ]);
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

test.each(['datatypes', 'text', 'typed', 'extras', 'management', 'configs', 'sequences', 'ensemble'])(
  'tritonclient over gRPC: %s',
  async (name) => {
    const script = 'test/real/serve_tritonclient_grpc.py';
    expect(await run(interpreter, script, server.grpcAddress, new URL(server.url).host, folder, name)).toBe('agrees\n');
  },
);

test("KServe's clients", async () => {
  expect(await run(python('kserve'), 'test/real/serve_kserve.py', server.url, server.grpcAddress)).toBe('agrees\n');
});

describe.runIf(process.platform === 'linux' && process.arch === 'x64')('perf-analyzer', () => {
  /** Its wheel needs a newer C library than many systems have, so it runs on that of a conda-forge environment. */
  async function analyze(...args) {
    const home = dirname(dirname(python('perf-analyzer')));
    const program = join(home, 'wheel', 'perf_analyzer', 'bin', 'perf_analyzer');
    if (!existsSync(program)) {
      const wheel = [
        '--platform',
        'manylinux_2_38_x86_64',
        '--only-binary',
        ':all:',
        '--no-deps',
        'perf-analyzer==2.60.0',
      ];
      await run(python('perf-analyzer'), '-m', 'pip', 'install', '-q', '--target', join(home, 'wheel'), ...wheel);
    }
    const libc = join(home, 'x86_64-conda-linux-gnu', 'sysroot', 'lib64');
    const briefly = ['--concurrency-range', '4', '--measurement-interval', '300', '--stability-percentage', '999'];
    return run(
      join(libc, 'ld-linux-x86-64.so.2'),
      '--library-path',
      `${libc}:${join(home, 'lib')}`,
      program,
      ...briefly,
      ...args,
    );
  }

  test.each([
    ['scores', 'http', ['-b', '2']],
    ['scores', 'grpc', ['-b', '2']],
    ['piped', 'http', []],
    ['piped', 'grpc', ['--async']],
    ['recurrent', 'http', ['--sync']],
    ['controlled', 'grpc', ['--streaming']],
  ])('measures %s over %s %j', async (model, protocol, flags) => {
    const failures = async () => {
      const [stats] = (await (await fetch(`${server.url}/v2/models/${model}/stats`)).json()).model_stats;
      return stats.inference_stats.fail.count;
    };
    const before = await failures();
    const report = await analyze(
      '-m',
      model,
      '-i',
      protocol,
      '-u',
      protocol === 'grpc' ? server.grpcAddress : new URL(server.url).host,
      ...flags,
    );
    expect(report).toMatch(/Server: .*Inference count: [1-9].*Successful request count: [1-9].*throughput: [1-9]/s);
    expect(await failures()).toBe(before);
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

  test.each(['words', 'shaped'])('rows of text come back whole from %s, each to its own request', async (model) => {
    const requests = ['abc', 'def', 'ghi'].map((letters) => [input('texts', 'BYTES', [1, 3], [...letters])]);
    for (const size of ['1', '2']) {
      const answers = await infer(model, requests, '--batch-size', size);
      expect(answers.map(([{ data }]) => data.join(''))).toEqual(['a!b!c!', 'd!e!f!', 'g!h!i!']);
    }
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
