import fc from 'fast-check';
import { expect, test } from 'vitest';
import { memory } from '../../../dist/index.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import {
  ensembleOf,
  entry,
  expectRefusal,
  floats,
  input,
  inputOf,
  outputsOf,
  start,
  startConfigured,
  stepFiles,
  tensorOf,
  until,
  writeTree,
} from '../support.js';

const PATIENT = 'max_sequence_idle_microseconds: 600000000';
const place = (sequence_id, flags = '') => ({
  parameters: { sequence_id, sequence_start: flags.includes('start'), sequence_end: flags.includes('end') },
});
const row = (value) => [input('x', 'FP32', [1, 1], [value])];

/** The counter answers with the sum of its inputs, plus one for each call. */
async function counting(config = `sequence_batching { ${PATIENT} }`, options = {}) {
  const folder = writeTree({ 'm/1/model.pt': { model: 'counter' }, 'm/config.pbtxt': config });
  const client = await start(folder, options);
  const send = (id, flags = '', value = 0) => client.infer('m', [floats('x', value)], place(id, flags));
  return { ...client, folder, send, step: async (...args) => outputsOf(await send(...args))[0].data[0] };
}

const recurrent = (delay) =>
  `max_batch_size: 8 ${entry('input', 'x', '2')} ${entry('output', 'y', '3')}
  sequence_batching { ${PATIENT} oldest { max_queue_delay_microseconds: ${delay} } }`;

async function runStream(client, id, calls, pause = () => undefined) {
  for (const [index, { args, result }] of calls.entries()) {
    await pause();
    const flags = `${index === 0 ? 'start' : ''} ${index === calls.length - 1 ? 'end' : ''}`;
    expectClose(tensorOf(outputsOf(await client.infer('m', [inputOf('x', args[0])], place(id, flags)))[0]), result);
  }
}

test("sequences that run together share model calls, each gets PyTorch's answers, and their state is freed", async () => {
  const client = await startConfigured('recurrent', recurrent(20_000));
  const streams = Object.entries(readAnswers('serve/recurrent'));
  // After its first sequence, a model holds one more state: the initial state that every sequence starts from.
  await runStream(client, 'first', streams[0][1].slice(0, 1));
  const { tensors } = memory();
  await Promise.all(streams.map(([id, calls]) => runStream(client, id, calls)));
  expect(await client.metric('model_calls_total')).toBeLessThan((await client.metric('nv_inference_count')) / 2);
  await until(async () => [await client.metric('open_sequences'), memory().tensors], [0, tensors]);
});

test("sequences of any lengths, in any interleaving, get PyTorch's answers", async () => {
  const client = await startConfigured('recurrent', recurrent(1000));
  const streams = Object.values(readAnswers('serve/recurrent'));
  const plan = fc.array(fc.record({ stream: fc.nat(5), length: fc.integer({ min: 1, max: 8 }), pauseMs: fc.nat(3) }), {
    minLength: 2,
    maxLength: 8,
  });
  const property = fc.asyncProperty(plan, async (sequences) => {
    const run = ({ stream, length, pauseMs }, index) =>
      runStream(
        client,
        index + 1,
        streams[stream].slice(0, length),
        () => new Promise((wake) => setTimeout(wake, pauseMs)),
      );
    await Promise.all(sequences.map(run));
  });
  await fc.assert(property, { numRuns: 15, seed: 20_260_101 });
});

test('a start begins afresh, an end closes, and numbers, strings and 64-bit ids are all distinct', async () => {
  const { step, send, post } = await counting();
  expect([await step(1, 'start', 10), await step('1', 'start'), await step(1), await step('1', 'end')]).toEqual([
    11, 1, 12, 2,
  ]);
  expectRefusal(await send('1'), 400, 'not open', 'sequence_start');
  expect([await step(1, 'start'), await step(2, 'start end')]).toEqual([1, 1]);
  const huge = (digits, flags) =>
    post(
      '/v2/models/m/infer',
      JSON.stringify({ inputs: [floats('x', 0)], ...place('ID', flags) }).replace('"ID"', digits),
    );
  expect(outputsOf(await huge('18446744073709551615', 'start'))[0].data).toEqual([1]);
  expectRefusal(await huge('18446744073709551614'), 400, '18446744073709551614 is not open');
});

test.each([undefined, 0, '', -1, 1.5, true])('refuses the sequence_id %j', async (id) => {
  expectRefusal(await (await counting()).send(id, 'start'), 400, 'sequence_id');
});

test('a step that fails can be sent again, and a start that fails leaves nothing open', async () => {
  const { step, send, infer } = await counting();
  await step(1, 'start');
  expectRefusal(await infer('m', [floats('y', 0)], place(1, 'end')), 400, '"y"');
  expect(await step(1)).toBe(2);
  expectRefusal(await infer('m', [floats('y', 0)], place(1, 'start')), 400, '"y"');
  expectRefusal(await send(1), 400, 'not open');
});

test('idle sequences expire, and there is a cap', async () => {
  const brief = await counting('sequence_batching { max_sequence_idle_microseconds: 20000 }');
  await brief.step(1, 'start');
  const text = async () => (await fetch(`${brief.url}/metrics`)).text();
  await until(async () => /expired_sequences_total\S+ 1/.test(await text()), true);
  expectRefusal(await brief.send(1), 400, 'idle for over 20 ms');

  const { step, send } = await counting(undefined, { maxSequences: 2 });
  await Promise.all([step(1, 'start'), step(2, 'start')]);
  expectRefusal(await send(3, 'start'), 503, '--max-sequences');
  expect([await step(1, 'end'), await step(3, 'start')]).toEqual([2, 1]);
});

test('a sequence stays on its version through a rollout, which is freed afterwards', async () => {
  const { step, send, folder, server } = await counting();
  const loaded = memory().models;
  await Promise.all([step(1, 'start'), step(2, 'start')]);
  writeTree({ 'm/2/model.pt': { model: 'counter' } }, folder);
  await server.reload();
  const answer = async (...args) => {
    const { model_version, outputs } = (await send(...args)).json;
    return `${model_version}: ${outputs[0].data}`;
  };
  expect([await answer(1), await answer(2, 'start'), await answer(2), await answer(1, 'end')]).toEqual([
    '1: 2',
    '2: 1',
    '2: 2',
    '1: 3',
  ]);
  await until(() => memory().models, loaded);
});

const control = (name, kind, values) =>
  `control_input { name: "${name}" control { kind: CONTROL_SEQUENCE_${kind} ${values} } }`;
const controlled = (initial = '') => `max_batch_size: 4 ${entry('input', 'x', '1')}
  ${entry('output', 'OUTPUT__0', '1')} ${entry('output', 'OUTPUT__1', '4', '', 'INT64')}
  sequence_batching { ${PATIENT} direct {}
    ${control('start', 'START', 'int32_false_true: [0, 5]')} ${control('end', 'END', 'fp32_false_true: [-1, 1]')}
    ${control('ready', 'READY', 'bool_false_true: [false, true]')} ${control('key', 'CORRID', 'data_type: TYPE_INT64')}
    state { input_name: "total" output_name: "OUTPUT__2" data_type: TYPE_FP32 dims: -1 ${initial} } }`;

test('control inputs and the state section are filled in, and hidden from clients', async () => {
  const client = await startConfigured('controlled', controlled());
  const step = async (id, flags, value) =>
    outputsOf(await client.infer('m', row(value), place(id, flags))).map(({ data }) => data);
  expect(await step(7, 'start', 2)).toEqual([[2], [5, -1, 1, 7]]);
  expect(await step(8, 'start', 100)).toEqual([[100], [5, -1, 1, 8]]);
  expect(await step(7, '', 3)).toEqual([[5], [0, -1, 1, 7]]);
  expect(await step(7, 'end', 4)).toEqual([[9], [0, 1, 1, 7]]);

  const { inputs, outputs } = (await client.send('/v2/models/m')).json;
  expect([...inputs, ...outputs].map(({ name }) => name)).toEqual(['x', 'OUTPUT__0', 'OUTPUT__1']);
  expectRefusal(
    await client.infer('m', [...row(1), input('total', 'FP32', [1, 1], [1])], place(8)),
    400,
    'no input "total"',
  );
  expectRefusal(await client.infer('m', row(1), { ...place(8), outputs: [{ name: 'OUTPUT__2' }] }), 400, 'no output');
  expectRefusal(await client.infer('m', [input('x', 'FP32', [2, 1], [1, 2])], place(8)), 400, 'one row');
  expectRefusal(await client.infer('m', row(1), place('text', 'start')), 400, '"key"', 'INT64');
  expect((await step(8, '', 1))[0]).toEqual([101]);
});

test('the first state may come from a file', async () => {
  const config = controlled('initial_state { data_type: TYPE_FP32 dims: 1 data_file: "first" }');
  const client = await startConfigured('controlled', config, {
    'm/initial_state/first': Buffer.from(Float32Array.of(40).buffer),
  });
  expect(outputsOf(await client.infer('m', row(2), place(1, 'start')))[0].data).toEqual([42]);
});

test.each([
  [controlled().replace('[0, 5]', '[5]'), /"start" needs two values/],
  [controlled().replace('data_type: TYPE_INT64 }', '}'), /"key" needs a data_type/],
  [controlled('initial_state { data_type: TYPE_INT8 dims: 1 zero_data: true }'), /"total" takes one initial_state/],
  [controlled().replace(/control_input \{ name: "ready".*?\} \}/, ''), /"ready"/],
])('refuses bad sequence config %#', async (config, reason) => {
  await expect(startConfigured('controlled', config)).rejects.toThrow(reason);
});

test('an ensemble and a step hand the sequence on', async () => {
  const { infer } = await startConfigured('counter', `sequence_batching { ${PATIENT} }`, {
    ...stepFiles('step', `export default ({ x }, { infer }) => infer('m', { x });`),
    'e/config.pbtxt': ensembleOf(entry('input', 'x') + entry('output', 'y'), ['step', { x: 'x' }, { result: 'y' }]),
  });
  const step = async (...where) => outputsOf(await infer('e', [floats('x', 0)], place(...where)))[0].data[0];
  expect([await step(1, 'start'), await step(1), await step(2, 'start'), await step(1)]).toEqual([1, 2, 1, 3]);
});
