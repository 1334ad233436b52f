import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { memory } from '../../../dist/index.js';
import { modelPath } from '../../helpers/index.js';
import {
  echo,
  entries,
  entry,
  expectRefusal,
  floats,
  input,
  open,
  outputsOf,
  rankerConfig,
  start,
  stepFiles,
  writeTree,
} from '../support.js';

/** The scorer takes rows of 4, so it cannot answer as this config says. */
const WIDE = `max_batch_size: 4 ${entry('input', 'x', '5')} ${entry('output', 'y', '5')}`;
const scorer = { model: 'scorer' };
const wide = [input('x', 'FP32', [1, 5], [1, 2, 3, 4, 5])];
const versionOf = async (client, inputs = wide) => (await client.infer('m', inputs)).json.model_version;

async function serving(files, options = {}) {
  const folder = writeTree(files);
  const client = await start(folder, options);
  const change = (more) => writeTree(more, folder) && client.server.reload();
  return { ...client, folder, change };
}

test('a version that cannot answer as its config says replaces nothing, and shows in the index and the metrics', async () => {
  const client = await serving({ 'm/1/model.pt': echo, 'm/config.pbtxt': WIDE }, { strictReadiness: true });
  const loaded = memory().models;
  await client.change({ 'm/2/model.pt': scorer });
  await client.server.reload();
  expect([await versionOf(client), memory().models, await client.status('health/ready')]).toEqual(['1', loaded, 200]);
  expect(await client.index()).toEqual([
    { name: 'm', version: '1', state: 'READY' },
    { name: 'm', version: '2', state: 'UNAVAILABLE', reason: expect.stringContaining('shaped as its config says') },
  ]);
  expectRefusal(await client.infer('m/versions/2', wide), 503, 'Version 2');
  expect([
    await client.metric('model_refused{model="m",version="2"}'),
    await client.metric('refusals_total{model="m"}'),
  ]).toEqual([1, 1]);
  expect(client.lines.filter((line) => line.startsWith('Refused version 2 of "m"'))).toHaveLength(1);

  await client.change({ 'm/2/model.pt': echo });
  expect([await versionOf(client), await client.metric('model_refused{')]).toEqual(['2', 0]);
  expect((await client.send('/metrics')).text).not.toContain('version="1"');
});

test('a version that cannot answer is also refused after a restart, and as an update of the same version', async () => {
  const client = await serving({ 'm/1/model.pt': echo, 'm/2/model.pt': scorer, 'm/config.pbtxt': WIDE });
  expect(await versionOf(client)).toBe('1');
  rmSync(join(client.folder, 'm/2'), { recursive: true });
  await client.change({ 'm/1/model.pt': scorer });
  expect(outputsOf(await client.infer('m', wide))[0].data).toEqual(wide[0].data);
  expect(await client.index()).toMatchObject([
    { state: 'READY', reason: expect.stringContaining('A change was refused') },
  ]);
});

test('a version whose outputs have another shape replaces none that fits', async () => {
  const client = await serving({
    'm/1/model.pt': echo,
    'm/config.pbtxt': entry('input', 'x', '1, 4') + entry('output', 'y', '1, 4'),
  });
  await client.change({ 'm/2/model.pt': scorer });
  expect((await client.index())[1].reason).toMatch(/"y".*\[1, 3\].*\[1, 4\]/);
});

test.each([
  ['empty', ''],
  ['only a comment', '# name: "m"\n'],
  ['cut short', 'max_batch_size: 4'],
  ['wrong for the model', WIDE.replace('TYPE_FP32', 'TYPE_INT8')],
  ['unreadable', 'input {'],
  ['gone', undefined],
])('a config that is %s replaces no good one', async (_, text) => {
  const client = await serving({ 'm/1/model.pt': echo, 'm/config.pbtxt': WIDE });
  rmSync(join(client.folder, 'm/config.pbtxt'));
  await client.change(text === undefined ? {} : { 'm/config.pbtxt': text });
  expect(outputsOf(await client.infer('m', wide))[0].name).toBe('y');
  expect(await client.index()).toMatchObject([{ state: 'READY', reason: expect.stringContaining('refused') }]);
  expect(await client.metric('model_refused{model="m"')).toBe(1);
});

test('a working model with ragged columns passes its smoke test', async () => {
  const client = await serving({ 'ranker/1/model.pt': { model: 'ranker' }, 'ranker/config.pbtxt': rankerConfig });
  await client.change({ 'ranker/2/model.pt': { model: 'ranker' } });
  expect(client.lines.map((line) => line.split(' ')[0])).toEqual(['Loaded', 'Loaded', 'Unloaded']);
});

test('where synthetic values fail, the last real request decides', async () => {
  const picky = (answer) =>
    `export default ({ x }) => { if (x.data[0] !== 7) throw new Error('not 7'); return { y: ${answer} }; };`;
  const client = await serving(stepFiles('m', picky('[1]'), entries('input', 'x') + entries('output', 'y')));
  const seven = [floats('x', 7)];
  await client.change({ 'm/2/model.mjs': picky('[2]') });
  expect(await versionOf(client, seven)).toBe('2');
  await client.change({ 'm/3/model.mjs': picky('missing') });
  expect(await versionOf(client, seven)).toBe('2');
  await client.change({ 'm/4/model.mjs': picky('[4]') });
  expect(await versionOf(client, seven)).toBe('4');
});

test('one bad version leaves its siblings serving', async () => {
  const client = await serving({
    'm/1/model.pt': echo,
    'm/2/model.pt': 'broken',
    'm/3/model.pt': echo,
    'm/4/other.txt': '',
    'm/config.pbtxt': 'version_policy { all {} }',
  });
  expect((await client.index()).map(({ version, state }) => `${version} ${state}`)).toEqual([
    '1 READY',
    '3 READY',
    '4 UNAVAILABLE',
    '2 UNAVAILABLE',
  ]);
});

test('ready needs one model that answers, or with strictReadiness all of them', async () => {
  const both = { 'good/1/model.pt': echo, 'bad/1/model.pt': 'broken' };
  expect(await (await serving(both)).status('health/ready')).toBe(200);
  expectRefusal(await (await serving(both, { strictReadiness: true })).send('/v2/health/ready'), 503, '1 of 2');
  await expect(open(writeTree(both), { exitOnError: true })).rejects.toThrow(/Cannot serve "bad"/);

  const client = await serving({ '.keep': '' }, { modelControl: true });
  expect(await client.status('health/ready')).toBe(200);
  await client.change({ 'bad/1/model.pt': 'broken' });
  expect([await client.status('health/live'), await client.status('health/ready')]).toEqual([200, 503]);
  await client.change({ 'bad/1/model.pt': echo });
  expect(await client.status('health/ready')).toBe(200);
});

test('loadModels leaves the others unloaded until a client asks', async () => {
  const files = { 'a/1/model.pt': echo, 'b/1/model.pt': echo, 'bad/1/model.pt': 'broken' };
  const client = await serving(files, {
    loadModels: ['a'],
    modelControl: true,
    exitOnError: true,
    strictReadiness: true,
  });
  await client.change({ 'c/1/model.pt': echo });
  const statuses = () =>
    Promise.all(['health', 'models/a', 'models/b', 'models/c'].map((path) => client.status(`${path}/ready`)));
  expect(await statuses()).toEqual([200, 200, 404, 404]);
  await client.post('/v2/repository/models/b/load');
  expect(await statuses()).toEqual([200, 200, 200, 404]);
  await expect(open(client.folder, { loadModels: ['z'] })).rejects.toThrow(/no model "z".*a, b/);
});

test('labels reload', async () => {
  const config = entries('input', 'x') + entry('output', 'y', '-1', 'label_filename: "labels.txt"');
  const client = await serving({ 'm/1/model.pt': echo, 'm/config.pbtxt': config, 'm/labels.txt': 'cat' });
  await client.change({ 'm/labels.txt': 'lion' });
  const reply = await client.infer('m', [floats('x', 1)], {
    outputs: [{ name: 'y', parameters: { classification: 1 } }],
  });
  expect(outputsOf(reply)[0].data).toEqual(['1:0:lion']);
});

test("MLServer's layout loads, and what is skipped or ignored is logged once", async () => {
  const client = await serving({
    'flat/model.pt': echo,
    'flat/model-settings.json': '{}',
    'm/1/model.pt': echo,
    'm/v2/model.pt': echo,
    'm/config.pbtxt': `name: "other" # response_cache\n optimization { cuda { graphs: true } } dynamic_batching { preferred_batch_size: 4 }
      parameters { key: "model_metrics" value { string_value: "1" } }`,
    'notes/readme.txt': '',
    'weights.onnx': '',
  });
  await client.server.reload();
  expect(outputsOf(await client.infer('flat', [floats('x', 1)]))[0].data).toEqual([1]);
  expect(client.lines.filter((line) => !line.startsWith('Loaded'))).toEqual([
    expect.stringMatching(/^Skipped .*notes/),
    expect.stringMatching(/^Skipped .*weights\.onnx/),
    expect.stringMatching(/^Skipped .*model-settings\.json/),
    expect.stringMatching(/^Skipped .*v2/),
    'Ignored in the config of "m": optimization, the parameter "model_metrics", the name "other", preferred_batch_size.',
  ]);
});

test('a folder that holds only model.pt takes the name that it is given', async () => {
  const client = await start({ path: writeTree({ 'model.pt': echo }), name: 'iris' });
  expect(await client.status('models/iris/ready')).toBe(200);
});

test("a version that does not give Python's stored answers replaces none that does", async () => {
  const client = await serving({ 'm/1/model.pt': readFileSync(modelPath('own/lower_ascii.pt2')) });
  await client.change({ 'm/2/model.pt': readFileSync(modelPath('own/lower.pt2')) });
  expect(await client.index()).toMatchObject([
    { version: '1', state: 'READY' },
    { version: '2', state: 'UNAVAILABLE', reason: expect.stringMatching(/stored answers.*hÔtel.*hôtel/) },
  ]);
});

test('the stored examples leave no trace in a shared state', async () => {
  const client = await serving({ 'm/1/model.pt2': readFileSync(modelPath('own/total.pt2')) }, { sharedState: true });
  const [total] = outputsOf(await client.infer('m', [input('rows', 'FP32', [2, 2], [0, 0, 0, 0])]));
  expect(total.data).toEqual([1, 1]);
});
