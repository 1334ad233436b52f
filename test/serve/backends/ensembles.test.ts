import { expect, test } from 'vitest';
import { expectClose, readAnswers } from '../../helpers/index.js';
import {
  echo,
  ensembleOf,
  entries,
  entry,
  expectRefusal,
  floats,
  input,
  inputOf,
  outputsOf,
  start,
  stepFiles,
  tensorOf,
  turns,
  until,
  writeTree,
} from '../support.js';

const members = {
  'pair/1/model.pt': { model: 'pair' },
  'pair/config.pbtxt': entries('input', 'a', 'b') + entries('output', 'sum', 'difference'),
  'echo/1/model.pt': echo,
};
const TENSORS = entries('input', 'p', 'q') + entries('output', 'twice', 'same');
/** Listed out of order: (p + q) + (p - q), beside q itself. */
const STEPS = [
  ['pair', { a: 's', b: 'd' }, { sum: 'twice' }],
  ['echo', { x: 'q' }, { result: 'same' }, 1],
  ['pair', { a: 'p', b: 'q' }, { sum: 's', difference: 'd' }],
];
const inputs = [floats('p', 5), floats('q', 2)];
const serving = (files = {}, options = {}) =>
  start(writeTree({ ...members, 'both/config.pbtxt': ensembleOf(TENSORS, ...STEPS), ...files }), options);

test('steps run as their inputs arrive, and are counted as requests', async () => {
  const client = await serving();
  expect(outputsOf(await client.infer('both', inputs))).toEqual([floats('twice', 10), floats('same', 2)]);
  expect(outputsOf(await client.infer('both', inputs, { outputs: [{ name: 'same' }] }))).toEqual([floats('same', 2)]);
  expectRefusal(await client.infer('both', inputs, { outputs: [{ name: 's' }] }), 400, 'no output "s"');
  expectRefusal(await client.infer('both', inputs.slice(1)), 400, '"p"');
  // The request for `same` alone has no need of these steps.
  expect(await client.metric('nv_inference_request_success{model="pair"')).toBe(2);
  expect((await client.send('/v2/models/both/config')).json).toMatchObject({
    platform: 'ensemble',
    ensemble_scheduling: { step: [{ model_name: 'pair', model_version: -1, input_map: { a: 's' } }, {}, {}] },
  });
});

test("concurrent requests merge in a step, through a nested ensemble, and each gets PyTorch's answer", async () => {
  const tensors = `max_batch_size: 4 ${entry('input', 'x', '4')} ${entry('output', 'y', '3')}`;
  const client = await start(
    writeTree({
      'scorer/1/model.pt': { model: 'scorer' },
      'scorer/config.pbtxt': `${tensors} dynamic_batching { max_queue_delay_microseconds: 50000 }`,
      'a/config.pbtxt': ensembleOf(tensors, ['b', { x: 'x' }, { y: 'y' }]),
      'b/config.pbtxt': ensembleOf(tensors, ['scorer', { x: 'x' }, { y: 'y' }]),
    }),
  );
  const cases = Array(8)
    .fill(Object.values(readAnswers('serve/scorer')))
    .flat();
  const replies = await Promise.all(cases.map(({ args }) => client.infer('a', [inputOf('x', args[0])])));
  expectClose(
    replies.map((reply) => tensorOf(outputsOf(reply)[0])),
    cases.map(({ result }) => result),
  );
  expect(await client.metric('model_calls_total{model="scorer"')).toBeLessThan(cases.length);
});

test('one row gains or loses its batch axis between models', async () => {
  const client = await start(
    writeTree({
      'plain/1/model.pt': echo,
      'plain/config.pbtxt': entry('input', 'x', '2') + entry('output', 'y', '2'),
      'e/config.pbtxt': ensembleOf(`max_batch_size: 1 ${entry('input', 'x', '2')} ${entry('output', 'y', '2')}`, [
        'plain',
        { x: 'x' },
        { y: 'y' },
      ]),
    }),
  );
  expect(outputsOf(await client.infer('e', [input('x', 'FP32', [1, 2], [1, 2])]))).toEqual([
    input('y', 'FP32', [1, 2], [1, 2]),
  ]);
});

test("a step's failure names the step, and the log has its trace", async () => {
  const tensors = entry('input', 'turns', '1', '', 'INT64') + entry('output', 'y', '1', '', 'INT64');
  const client = await serving({
    'busy.pt': { model: 'busy' },
    'e/config.pbtxt': ensembleOf(tensors, ['busy', { turns: 'turns' }, { result: 'y' }]),
  });
  expectRefusal(await client.infer('e', turns(-1)), 500, 'step "busy"', 'must not be negative');
  expect(client.lines.at(-1)).toContain('busy.py');
});

test.each([
  [STEPS.slice(0, 2), /"pair" takes "s"/],
  [STEPS.slice(1), /no step gives the output "twice"/],
  [[...STEPS, ['echo', { x: 'p' }, { result: 's' }]], /"s", which is already given/],
  [[...STEPS, ['absent', { x: 'p' }, { result: 'z' }]], /no model "absent"/],
  [[...STEPS, ['echo', { x: 'p' }, { result: 'z' }, 7]], /no version "7"/],
  [[...STEPS, ['both', { p: 'p', q: 'q' }, { same: 'z' }]], /step of itself/],
  [[...STEPS, ['pair', { a: 'p' }, { sum: 'z' }]], /needs "b"/],
  [[...STEPS, ['pair', { a: 'p', b: 'q' }, { product: 'z' }]], /no output "product".*sum/],
  [STEPS, /"p" is INT8.*FP32/, TENSORS.replace('FP32', 'INT8')],
])('refuses bad ensemble %#, and serves the rest', async (steps, reason, tensors = TENSORS) => {
  const client = await serving({ 'both/config.pbtxt': ensembleOf(tensors, ...steps) });
  expectRefusal(await client.infer('both', inputs), 503, reason);
  expect(await client.status('models/pair/ready')).toBe(200);
});

test('an ensemble is loaded with its steps, and is ready only while they are', async () => {
  const client = await serving({ 'other.pt': echo }, { loadModels: ['both'], modelControl: true });
  expect([await client.status('models/both/ready'), await client.status('models/other/ready')]).toEqual([200, 404]);
  await client.post('/v2/repository/models/echo/unload');
  expectRefusal(await client.send('/v2/models/both/ready'), 503, '"echo"');
  expectRefusal(await client.infer('both', inputs), 503, 'step "echo"');
  await client.post('/v2/repository/models/both/load');
  expect((await client.infer('both', inputs)).status).toBe(200);
});

test('an ensemble that lacked a step loads once that is there', async () => {
  const folder = writeTree({ 'echo.pt': echo, 'both/config.pbtxt': ensembleOf(TENSORS, ...STEPS) });
  const client = await start(folder);
  writeTree({ 'pair.pt': { model: 'pair' } }, folder);
  await client.server.reload();
  expect(outputsOf(await client.infer('both', inputs))[0].data).toEqual([10]);
});

test('closing lets a request finish its later steps', async () => {
  const slow = `export default async ({ x }, { infer }) => {
    await infer('echo', { x });
    await new Promise((wake) => setTimeout(wake, 300));
    return { y: x };
  };`;
  const config = ensembleOf(
    entries('input', 'x') + entries('output', 'y'),
    ['slow', { x: 'x' }, { y: 't' }],
    ['echo', { x: 't' }, { result: 'y' }],
  );
  const client = await serving({ ...stepFiles('slow', slow), 'e/config.pbtxt': config });
  const reply = client.infer('e', [floats('x', 3)]);
  await until(async () => (await client.metric('nv_inference_request_success{model="echo"')) > 0, true);
  await client.server.close();
  expect(outputsOf(await reply)).toEqual([floats('y', 3)]);
});
