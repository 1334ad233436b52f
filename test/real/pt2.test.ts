import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { withBytes } from '../../dist/formats/archive/bytes.js';
import { ZipArchive } from '../../dist/formats/archive/zip.js';
import { load, loadSync, memory, tensor } from '../../dist/index.js';
import { realPath } from '../../scripts/real.js';
import { zip } from '../../scripts/zip.js';
import { together } from '../batching/support.js';
import { expectClose, expectError, readAnswers, runNode, temporaryFolder } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

const code = 'ERR_TORCH_ARGUMENT';
const close = { atol: 1e-5, rtol: 1e-5 };
const zeros = (...shape: number[]) => tensor(new Float32Array(shape.reduce((a, b) => a * b, 1)), shape);
const ids = (rows: number, length: number, id = 0) => Array.from({ length: rows }, () => Array(length).fill(id));

function warningCodes(): () => unknown[] {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([, options]) => options.code);
}

let answers: ReturnType<typeof pythonAnswers>;
let model: Awaited<ReturnType<typeof load>>;
beforeAll(async () => {
  answers = pythonAnswers('packages');
  model = await load(realPath('packages.pt2'));
});
afterAll(() => model.dispose());

describe('a compiled package', () => {
  test('has a method for each model, and their weights as attributes', () => {
    expect(model.methods).toEqual(['columns', 'fixed', 'forward', 'nms', 'sized']);
    expect([model.device, model.stateful]).toEqual(['cpu', false]);
    expect(model.signature.parameters.map(({ name }) => name)).toEqual(['arg0', 'arg1', 'arg2', 'scale']);
    expect(model.method('forward').tensors['arg0.ids']).toEqual({ dtype: 'int64', shape: [-1, -1] });
    expectClose(model.attribute('table.weight'), answers.table);
  });

  test('takes nested arguments by position and by name, at every size', async () => {
    for (const { args, result } of answers.nested) {
      const [{ ids, dense }, arg1, arg2, scale] = args;
      expectClose(await model.forward(...args), result, close);
      expectClose(model.forwardSync(...args), result, close);
      const plain = ids.toArray().map((row) => row.map(Number));
      expectClose(await model.run({ scale, arg2, arg1, arg0: { dense, ids: plain } }), result, close);
    }
  });

  test('returns only the outputs that are asked for', async () => {
    const { args, result } = answers.nested[1];
    const some = await model.run(args, { outputs: ['result.parts[1]'] });
    expectClose(some, { ranked: null, parts: [null, result.parts[1]] }, close);
    await expectError(model.run(args, { outputs: ['result.nothing'] }), { code });
  });

  test('follows derived sizes, and strides that are not row-major', async () => {
    for (const { args, result } of answers.sized) {
      const [sum, rows] = await model.method('sized').call(...args);
      expectClose([sum, Number(rows.item())], result, close);
    }
  });

  test('warns once that an argument was compiled in', async () => {
    const warnings = warningCodes();
    const { args, result } = answers.fixed;
    expectClose(await model.method('fixed').call(...args), [result, null, tensor(3n)]);
    expect(warnings()).toEqual([]);
    for (const times of [3, 4]) await model.method('fixed').call(...args, times);
    expect(warnings()).toEqual(['TORCH_CONSTANT_ARGUMENT']);
  });

  test('returns a dataclass as an object', async () => {
    expectClose(await model.method('columns').call(...answers.columns.args), answers.columns.result, { atol: 1e-4 });
  });

  test('calls the built-in nms', async () => {
    const { args, result } = readAnswers('formats/operators')['nms: ties'];
    expectClose(await model.method('nms').call(args[0], args[1]), result);
  });

  test('loads from bytes, and runs calls at once', async () => {
    const shared = loadSync(readFileSync(realPath('packages.pt2')), { concurrency: 3, warmup: true });
    const cases = Array.from({ length: 40 }, (_, index) => answers.nested[index % 4]);
    const results = await Promise.all(cases.map(({ args }) => shared.run(args)));
    for (const [index, { result }] of cases.entries()) expectClose(results[index], result, close);
    const before = memory().models;
    await shared.dispose();
    expect(memory().models).toBe(before - 1);
  });
});

describe('a wrong input is an error with a path', () => {
  test.each([
    ['a dtype', { ids: zeros(2, 4) }, 'arg0.ids'],
    ['a rank', { dense: zeros(6) }, 'arg0.dense'],
    ['a fixed size', { dense: zeros(2, 2) }, 'arg0.dense'],
    ['a size below its range', { ids: ids(2, 2) }, 'arg0.ids'],
    ['a size above its range', { ids: ids(2, 9) }, 'arg0.ids'],
    ['a size that another decides', { dense: zeros(1, 3) }, 'arg0.dense'],
    ['an index', { ids: ids(2, 4, 10) }, 'arg0.ids'],
  ])('%s', async (_name, change, path) => {
    const [features, ...rest] = answers.nested[1].args;
    await expectError(model.forward({ ...features, ...change }, ...rest), { code, path });
  });

  test('a missing key', async () => {
    await expectError(model.run(answers.nested[1].args.with(0, { ids: ids(2, 4) })), { code, path: 'arg0.dense' });
  });

  test('a derived size', async () => {
    const call = model.method('sized').run(answers.sized[1].args.with(1, zeros(16)));
    await expectError(call, { code, path: 'arg1', message: ['expected 18', 'axis 0 of arg0'] });
  });

  test('a shape that the tensors option allows', async () => {
    const loose = model.method('fixed', { tensors: { arg0: { shape: [-1, -1] } } });
    await expectError(loose.call(zeros(1, 1)), { code, path: 'arg0' });
  });

  test.each([[[5, 0]], [[-1, 0]], [[0, 100]], [[0, -101]]])(
    'the indices %j, which would end the process',
    async (row) => {
      await expectError(model.method('columns').call([[0, 0], row]), { code, path: 'arg0', message: ['out of range'] });
    },
  );
});

describe('small sizes', () => {
  test('are accepted where the code can run them, as in an empty cache', async () => {
    const small = await loadReal('small_sizes.pt2');
    for (const name of ['cached', 'expanded']) {
      for (const { args, result } of answers[name]) expectClose(await small.method(name).run(args), result);
    }
  });

  test('are refused where it would read an element that is not there', async () => {
    const small = await loadReal('small_sizes.pt2');
    const message = 'its empty axis';
    await expectError(small.method('cached').call(zeros(1, 0, 4), zeros(1, 2, 4), zeros(1, 2)), {
      code,
      path: 'arg0',
      message,
    });
  });

  test('a package from an expanded example refuses rows that differ, alone and in a batch', async () => {
    const method = (await loadReal('small_sizes.pt2')).method('expanded');
    const rows = [
      [1, 2, 3, 4],
      [1, 2, 3, 5],
    ];
    await expectError(method.call(rows, rows), { code, path: 'arg0', message: 'expanded on axis 0' });
    const requests = rows.map((row) => [[row], [row]]);
    expectClose(
      await method.batch(requests, { verify: false }),
      requests.map((each) => method.callSync(...each)),
    );
  });
});

describe('batching', () => {
  const batchOf = (cases) =>
    together(
      model,
      cases.map(({ args }) => args),
      { verify: 'results' },
    );

  test('runs singly by default, and says how to join', async () => {
    const warnings = warningCodes();
    const cases = answers.nested.slice(0, 3);
    const { results, stats, explained } = await together(
      model,
      cases.map(({ args }) => args),
    );
    expectClose(
      results,
      cases.map(({ result }) => result),
      close,
    );
    expect([stats.batchSizes, warnings()]).toEqual([{ 1: 3 }, ['TORCH_NOT_BATCHABLE']]);
    expect(explained).toContain("verify: 'results'");
  });

  test('joins calls on request', async () => {
    const cases = answers.nested.slice(0, 3);
    const { results, stats } = await batchOf(cases);
    expectClose(
      results,
      cases.map(({ result }) => result),
      close,
    );
    expect(stats.modelCalls).toBe(1);
  });

  test('keeps within the rows that the package was compiled for', async () => {
    const warnings = warningCodes();
    const cases = Array(10).fill(answers.nested[2]);
    const { results, stats } = await batchOf(cases);
    expectClose(
      results,
      cases.map(({ result }) => result),
      close,
    );
    expect([stats.modelCalls, warnings()]).toEqual([2, []]);
  });

  test('falls back to single calls for a fixed batch size', async () => {
    const warnings = warningCodes();
    const { args, result } = answers.fixed;
    const results = await model.method('fixed').batch([args, args, args], { verify: 'results' });
    expectClose(
      results.map(([first]) => first),
      [result, result, result],
    );
    expect(warnings()).toEqual(['TORCH_NOT_BATCHABLE']);
  });
});

test('a package that writes a buffer has state of its own, which warm-up leaves alone', async () => {
  const first = await loadReal('counter.pt2', { warmup: [[[[5, 5]]]], concurrency: 4 });
  const second = await loadReal('counter.pt2');
  expect(first.stateful).toBe(true);
  const totals = await first.batch([[[[1, 2]]], [[[1, 2]]], [[[1, 2]]]]);
  expect(totals.map((total) => total.data[1])).toEqual([2, 4, 6]);
  expect((await second.forward([[1, 1]])).toArray()).toEqual([[1, 1]]);
});

test('sequences of a package each have its buffers to themselves', async () => {
  const counter = await loadReal('counter.pt2');
  await counter.forward([[100, 100]]);
  const [first, second] = [counter.sequence(), counter.sequence()];
  await first.forward([[1, 2]]);
  const totals = await Promise.all([first, second, counter].map((each) => each.forward([[1, 1]])));
  expect(totals.map((total) => [...total.data])).toEqual([
    [2, 3],
    [1, 1],
    [101, 101],
  ]);
});

test("a sequence carries a package's cache from empty", async () => {
  const small = await loadReal('small_sizes.pt2');
  const caller = small.sequence({ carry: { arg1: { from: 'result[1]', initial: zeros(1, 0, 4) } } }).method('cached');
  await caller.call([[[1, 2, 3, 4]]], [[1]]);
  const [sum, cache] = await caller.call([[[10, 10, 10, 10]]], [[1, 1]]);
  expect([sum.toArray(), cache]).toEqual([[[11, 12, 13, 14]], null]);
});

test.each([
  ['while the model is in use', `await loading; process.kill(process.pid, 'SIGKILL');`],
  [
    'by an exit during the load',
    'while (fs.readdirSync(os.tmpdir()).length === 0 && Date.now() < limit); process.exit();',
  ],
])('no temporary file is left %s', async (_name, end) => {
  const folder = temporaryFolder();
  const script = `const loading = torch.load(${JSON.stringify(realPath('packages.pt2'))}); const limit = Date.now() + 2000; ${end}`;
  const { stderr } = await runNode(script, { env: { TMPDIR: folder } });
  expect([stderr, readdirSync(folder)]).toEqual(['', []]);
});

describe('where the generated source has a form that is not known', () => {
  /** A real package with its C++ text rewritten. Its machine code stays as it is. */
  const rewritten = (file: string, from: string | RegExp, to: string) =>
    withBytes(realPath(file), (bytes) => {
      const archive = new ZipArchive(bytes);
      const edit = (name) =>
        name.endsWith('.cpp') ? String(archive.read(name)).replaceAll(from, to) : archive.read(name);
      return zip(Object.fromEntries(archive.names.map((name) => [name, edit(name)])));
    });
  const open = async (bytes) => {
    const opened = await load(bytes);
    onTestFinished(() => opened.dispose());
    return opened;
  };

  test.each([
    ['inputs_info_', 'what its inputs are'],
    ['output_handles', 'what its results are'],
    ['constants_info_', 'what its weights are'],
    ['cubin_dir', 'where its weights are'],
    [' != arg1_1_size', 'sizes of an input'],
  ])('a package that renames %s is refused', async (word, reason) => {
    const bytes = rewritten('counter.pt2', word, word.startsWith(' ') ? ' <=> arg1_1_size' : 'renamed');
    await expectError(load(bytes), { code: 'ERR_TORCH_MODEL_FILE', message: ['cannot be run safely', reason] });
  });

  test('a buffer that is passed in an unknown way counts as state', async () => {
    const bytes = rewritten('packages.pt2', '(const float*)(norm_running_var.data_ptr())', 'launch(norm_running_var)');
    const changed = await open(bytes);
    expect(changed.methods.filter((name) => changed.method(name).stateful)).toEqual(['columns']);
  });

  test('indices that cannot be checked are reported, and only those', async () => {
    const warnings = warningCodes();
    await open(rewritten('packages.pt2', 'nothing at all', ''));
    expect(warnings()).toEqual([]);
    await open(rewritten('packages.pt2', /\btmp(?=\d)/g, 'value'));
    expect(warnings()).toEqual(['TORCH_UNCHECKED_INDEX', 'TORCH_UNCHECKED_INDEX']);
  });
});

test('a flipped bit in a package is caught by its checksum', async () => {
  const bytes = readFileSync(realPath('counter.pt2'));
  bytes[bytes.indexOf('\x7fELF') + 5000] ^= 1;
  await expectError(load(bytes), { code: 'ERR_TORCH_MODEL_FILE', message: ['checksum', '.so'] });
});
