import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { expectError, modelPath } from '../../helpers/index.js';
import { echo, entries, entry, file, floats, input, outputsOf, start, startConfigured, writeTree } from '../support.js';

const texts = (shape, letters) => input('texts', 'BYTES', shape, [...letters]);
const shapesOf = (reply) => outputsOf(reply).map(({ shape }) => shape);
const wordsConfig = (batch, from, loud, lengths) =>
  `max_batch_size: ${batch} ${entry('input', 'texts', from, '', 'STRING')}
  ${entry('output', 'loud', loud, '', 'STRING')} ${entry('output', 'lengths', lengths, '', 'INT64')}`;

test.each([
  [[3], 'abc', [3], [3]],
  [[1, 3], 'abc', [1, 3], [1, 3]],
  [[2, 3], 'abcdef', [2, 3], [2, 3]],
  [[2, 1], 'ab', [2, 1], [2]],
  [[1, 1], 'a', [1, 1], [1]],
  [[], 'a', [1], [1]],
])('with no config, the outputs for text of shape %j follow it', async (shape, letters, loud, lengths) => {
  const reply = await (await start(file('words'))).infer('words', [texts(shape, letters)]);
  expect(shapesOf(reply)).toEqual([loud, lengths]);
  expect(outputsOf(reply)[0].data).toEqual([...letters].map((letter) => `${letter}!`));
});

test.each([
  [4, '3', '3', '3', [1, 3], [1, 3], [1, 3]],
  [4, '3', '3', '-1', [2, 3], [2, 3], [2, 3]],
  [4, '-1', '-1', '-1, 1', [2, 3], [2, 3], [2, 3, 1]],
  [4, '1', '1', '1', [3, 1], [3, 1], [3, 1]],
  [0, '-1, -1', '-1, -1', '-1', [2, 3], [2, 3], [6]],
  [0, '-1', '-1, 2', '1, -1', [6], [3, 2], [1, 6]],
])(
  'max_batch_size %i with the dims [%s], [%s], [%s] shapes the outputs',
  async (batch, from, loudDims, lengthDims, shape, loud, lengths) => {
    const client = await startConfigured('words', wordsConfig(batch, from, loudDims, lengthDims));
    const letters = 'abcdef'.slice(
      0,
      shape.reduce((a, b) => a * b),
    );
    expect(shapesOf(await client.infer('m', [texts(shape, letters)]))).toEqual([loud, lengths]);
  },
);

test('an output that cannot fit its dims keeps its own shape, and is logged once', async () => {
  const client = await startConfigured('echo', entry('input', 'x', '2, 3') + entry('output', 'y', '3, 2'));
  for (const _ of [1, 2]) {
    expect(shapesOf(await client.infer('m', [input('x', 'FP32', [2, 3], [1, 2, 3, 4, 5, 6])]))).toEqual([[2, 3]]);
  }
  expect(client.lines.filter((line) => line.includes('dims'))).toEqual([
    expect.stringMatching(/"y".*\[2, 3\].*\[3, 2\]/),
  ]);
});

test.each([
  [['b', 'aa'], 'b'],
  [['bb', 'a'], 'bb'],
  [['KWARGS[b]', 'first'], 'KWARGS[b]'],
])('the inputs %j are not swapped', async (names, b) => {
  const client = await startConfigured('pair', entries('input', ...names));
  const reply = await client.infer(
    'm',
    names.map((name) => floats(name, name === b ? 1 : 10)),
  );
  expect(outputsOf(reply)[1]).toEqual(floats('difference', 9));
  expect(client.lines.join('\n')).toMatch(/the only one that is left/);
});

test('names are refused where one of them rules out their order, and more than one is unknown', async () => {
  const config = entries('input', 'flag', 'how_many', 'scales', 'grid');
  await expect(startConfigured('plain', config)).rejects.toThrow(/"flag"|"how_many"/);
  await expect(startConfigured('pair', entries('input', 'b', 'p', 'q'))).rejects.toThrow(/"p".*no place.*a, b/);
});

test('a name that only resembles another parameter keeps its position, and the log says so', async () => {
  const client = await startConfigured('pair', entries('input', 'b__0', 'a__1'));
  expect(outputsOf(await client.infer('m', [floats('b__0', 10), floats('a__1', 1)]))[1].data).toEqual([9]);
  expect(client.lines.join('\n')).toMatch(/"b__0" goes to a by its position/);
});

test('INFERENCE_MODE: false leaves autograd off, but for a model that takes gradients itself', async () => {
  const config = 'parameters { key: "INFERENCE_MODE" value { string_value: "false" } }';
  const forces = { 'f/1/model.pt': readFileSync(modelPath('modules/forces')), 'f/config.pbtxt': config };
  const client = await startConfigured('recording', config, forces);
  expect(outputsOf(await client.infer('m', [floats('x', 1)]))[0].data).toEqual([false]);
  expect(shapesOf(await client.infer('f', [input('positions', 'FP32', [1, 3], [1, 2, 3])]))).toEqual([[1, 3]]);
  const asked = await startConfigured('recording', '', {}, { load: { grad: true } });
  expect(outputsOf(await asked.infer('m', [floats('x', 1)]))[0].data).toEqual([true]);
});

const utf16 = (text) => Buffer.from(text, 'utf16le');

test.each([
  ['UTF-16', (text) => utf16(`\uFEFF${text}`)],
  ['big-endian UTF-16', (text) => utf16(`\uFEFF${text}`).swap16()],
  ['lone CRs', (text) => text.replaceAll('\n', '\r')],
])('a config and labels saved as %s read like clean ones', async (_, save) => {
  const config = `# A comment\n${entry('input', 'é')}${entry('output', 'y', '-1', 'label_filename: "labels"')}`;
  const client = await start(
    writeTree({ 'm/1/model.pt': echo, 'm/config.pbtxt': save(config), 'm/labels': save('cat\nchèvre\n') }),
  );
  const reply = await client.infer('m', [floats('é', 1, 2)], {
    outputs: [{ name: 'y', parameters: { classification: 2 } }],
  });
  expect(outputsOf(reply)[0].data).toEqual(['2:1:chèvre', '1:0:cat']);
});

test.each(['config.pbtxt', 'labels'])(
  '%s in UTF-16 without a byte order mark is refused with the fix',
  async (name) => {
    const files = { 'config.pbtxt': entry('output', 'y', '-1', 'label_filename: "labels"'), labels: 'cat\n' };
    const starting = startConfigured('echo', files['config.pbtxt'], { [`m/${name}`]: utf16(files[name]) });
    await expectError(starting, { code: 'ERR_TORCH_MODEL_FILE', message: new RegExp(`${name} .*Save it as UTF-8`) });
  },
);
