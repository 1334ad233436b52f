import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectClose, readAnswers, temporaryFolder } from '../../helpers/index.js';
import {
  entries,
  entry,
  expectRefusal,
  floats,
  input,
  inputsOf,
  outputsOf,
  start,
  stepFiles,
  tensorOf,
  until,
  writeTree,
} from '../support.js';

const startStep = (source, config = '', files = {}, options = {}) =>
  start(writeTree({ ...stepFiles('m', source, config), ...files }), options);
const x = [floats('x', 1)];

test('a step gets tensors and flat strings, may import the package from anywhere, and its outputs take their dims', async () => {
  const client = await startStep(
    `import { Tensor, tensor } from 'libtorch-node';
    export default async ({ words, scale }) => ({
      lengths: words.map((word) => word.length),
      upper: words.map((word) => word.toUpperCase()),
      scaled: scale.mul(tensor([2])),
      isTensor: [[scale instanceof Tensor], [Array.isArray(words)]],
      unlisted: [1],
    });`,
    `max_batch_size: 4 ${entry('input', 'words', '2', '', 'STRING')} ${entry('input', 'scale', '1')}
    ${entry('output', 'lengths', '2', '', 'INT64')} ${entry('output', 'upper', '-1', '', 'STRING')}
    ${entry('output', 'scaled', '1')} ${entry('output', 'isTensor', '1', '', 'BOOL')}`,
  );
  const reply = await client.infer('m', [
    input('words', 'BYTES', [2, 2], ['a', 'bb', '', 'é']),
    input('scale', 'FP32', [2, 1], [3, 4]),
  ]);
  expect(outputsOf(reply)).toEqual([
    input('lengths', 'INT64', [2, 2], [1, 2, 0, 1]),
    input('upper', 'BYTES', [2, 2], ['A', 'BB', '', 'É']),
    input('scaled', 'FP32', [2, 1], [6, 8]),
    input('isTensor', 'BOOL', [2, 1], [true, true]),
  ]);
  expectRefusal(await client.infer('m', x), 400, 'no input "x"');
});

test.each([
  ['model.cjs', 'module.exports = ({ x }) => ({ y: x });'],
  ['model.js', 'exports.default = ({ x }) => ({ y: x.data });'],
  ['model.mjs', `export default ({ x }) => ({ y: { dims: [1], type: 'float32', data: x.data } });`],
])('%s needs no inputs or outputs listed', async (name, source) => {
  const client = await start(writeTree({ [`m/1/${name}`]: source, 'm/config.pbtxt': 'backend: "javascript"' }));
  expect(outputsOf(await client.infer('m', x))).toEqual([floats('y', 1)]);
});

test("infer gives plain arrays the model's dtypes, and returns PyTorch's answer", async () => {
  const client = await startStep(
    `export default (columns, { infer }) =>
      infer('ranker', Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column.toArray()])));`,
    '',
    { 'ranker.pt': { model: 'ranker' } },
  );
  const { args, result } = readAnswers('serve/ranker')['request 1'];
  const columns = inputsOf(args[0]).map((column) => ({ ...column, datatype: 'FP64' }));
  expectClose(outputsOf(await client.infer('m', columns)).map(tensorOf), result);
});

test("parameters are the request's, and the config's win", async () => {
  const client = await startStep(
    'export default (_, { parameters }) => ({ seen: [JSON.stringify(parameters)] });',
    'parameters { key: "table" value { string_value: "ours" } }',
  );
  const reply = await client.infer('m', [], { parameters: { table: 'theirs', top: 3 } });
  expect(JSON.parse(outputsOf(reply)[0].data[0])).toEqual({ table: 'ours', top: 3 });
});

test.each([
  [`throw new Error('no such ' + import.meta.url.slice(7))`, 500, /^no such <path>$/],
  [`throw Object.assign(new Error('Unknown country.'), { status: 400 })`, 400, /^Unknown country\.$/],
  ['return 5', 500, /result: expected an object/],
  ['return { z: x }', 500, /"y".*returned only z/],
  [`return { y: ['a'] }`, 500, /says FP32.*BYTES/],
  ['return { y: new Int32Array(1) }', 500, /result\.y.*float32/],
  [`return infer('absent', { x })`, 503, /no model "absent"/],
  [`return infer('m', { z: x })`, 400, /no input "z"/],
  [`return infer('m', { x })`, 500, /circle/],
])('%s gives %i', async (body, status, words) => {
  const client = await startStep(
    `export default async ({ x }, { infer }) => { ${body}; };`,
    entries('input', 'x') + entries('output', 'y'),
  );
  expectRefusal(await client.infer('m', x), status, words);
});

test.each([
  ['export default 5', /default export must be a function/],
  ['export default (', /cannot be imported/],
  [`import 'no-such-package'`, /no-such-package/],
  ['process.exit(3)', /exited with 3/],
  ['await new Promise(() => {})', /not ready after 1500 ms.*--load-timeout-ms/],
])('%j is refused at load', async (source, reason) => {
  const options = source.startsWith('await') ? { loadTimeoutMs: 1500 } : {};
  await expect(startStep(source, '', {}, options)).rejects.toThrow(reason);
});

test.each(['process.exit(1)', `await new Promise(() => setTimeout(() => { throw new Error('stray'); }))`])(
  'after %s the request fails, and the next has a new thread',
  async (crash) => {
    const client = await startStep(`export default async ({ x }) => { if (x.item() < 0) ${crash}; return { x }; };`);
    expectRefusal(await client.infer('m', [floats('x', -1)]), 500, 'thread ended');
    expect(outputsOf(await client.infer('m', x))).toEqual(x);
  },
);

test('the health routes answer while a step computes, and so does its second instance', async () => {
  const [begun, gate] = ['begun', 'gate'].map((name) => join(temporaryFolder(), name));
  const client = await startStep(
    `import { existsSync, writeFileSync } from 'node:fs';
    export default ({ x }, { parameters: { begun, gate } }) => {
      if (begun) writeFileSync(begun, '');
      while (gate && !existsSync(gate));
      return { x };
    };`,
    'instance_group { count: 2 }',
  );
  const held = client.infer('m', x, { parameters: { begun, gate } });
  await until(() => existsSync(begun), true);
  expect([
    await client.status('health/live'),
    await client.status('health/ready'),
    (await client.infer('m', x)).status,
  ]).toEqual([200, 200, 200]);
  writeFileSync(gate, '');
  expect(outputsOf(await held)).toEqual(x);
});

test('the signal aborts at the deadline, and a thread that never yields is replaced', async () => {
  const client = await startStep(
    `let aborts = 0;
    export default async ({ x }, { signal }) => {
      if (x.item() === 2) await new Promise((wake) => signal.addEventListener('abort', () => wake(aborts++)));
      while (x.item() === 3);
      return { aborts: [aborts] };
    };`,
    '',
    {},
    { timeoutMs: 300 },
  );
  const aborts = async () => (await client.infer('m', x)).json.outputs?.[0].data;
  expectRefusal(await client.infer('m', [floats('x', 2)]), 504, '--timeout-ms');
  await until(aborts, [1]);
  expectRefusal(await client.infer('m', [floats('x', 3)]), 504);
  await until(aborts, [0]);
  expect(client.lines.join('\n')).toMatch(/is stuck.*no longer stuck/s);
});

test('a change to a file beside the step reloads it', async () => {
  const folder = writeTree({
    ...stepFiles('m', `import { y } from './table.mjs'; export default () => ({ y });`),
    'm/1/table.mjs': 'export const y = [1];',
  });
  const client = await start(folder);
  writeTree({ 'm/1/table.mjs': 'export const y = [22];' }, folder);
  await client.server.reload();
  expect(outputsOf(await client.infer('m', []))).toEqual([floats('y', 22)]);
});
