import { copyFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { expectClose } from '../helpers/index.js';
import { expectRefusal, input, outputsOf, start, writeTree } from '../serve/support.js';
import { answers, fileOf } from './support.js';

const [cat, , , chat] = answers.texts;
const settings = ({ tokens }) => ({ max_tokens: tokens.length });
const ask = (server, route, body, headers = {}) => server.post(`/v2/models/${route}`, JSON.stringify(body), headers);
const eventsOf = ({ text }) =>
  text
    .split('\n\n')
    .slice(0, -1)
    .map((event) => JSON.parse(event.replace(/^data: /, '')));

function repository(models: Record<string, string>, files) {
  const folder = writeTree(files);
  for (const [name, file] of Object.entries(models)) {
    mkdirSync(join(folder, name, '1'), { recursive: true });
    copyFileSync(fileOf(file), join(folder, name, '1', 'model.pt2'));
  }
  return folder;
}

test("generate gives Python's text for a text, a chat or ids, with settings where Triton's clients put them", async () => {
  const server = await start(fileOf('llama'));
  const habits = { stream: false, bad_words: [''], stop_words: [''], repetition_penalty: 1, temperature: 0 };
  for (const [expected, body] of [
    [cat, { text_input: cat.prompt, parameters: { ...settings(cat), ...habits } }],
    [cat, { text_input: cat.prompt, sampling_parameters: JSON.stringify(settings(cat)) }],
    [
      cat,
      {
        text_input: cat.prompt,
        max_tokens: `${cat.tokens.length}`,
        temperature: '0.0',
        top_p: '0.95',
        exclude_input_in_output: 'True',
      },
    ],
    [cat, { input_ids: cat.ids, ...settings(cat) }],
    [chat, { messages: chat.prompt, ...settings(chat) }],
  ]) {
    expect((await ask(server, 'llama/generate', { id: 'a', ...body })).json).toEqual({
      id: 'a',
      model_name: 'llama',
      model_version: '1',
      text_output: expected.text,
      output_ids: expected.tokens,
      finish_reason: 'length',
    });
  }
  expect((await server.send('/v2/models/llama/stats')).json.model_stats[0].inference_count).toBe(5);
});

test('generate_stream sends an event for each token, and a last one with the reason', async () => {
  const server = await start(fileOf('llama'), { cors: ['*'] });
  const body = { text_input: cat.prompt, ...settings(cat) };
  const reply = await ask(server, 'llama/versions/1/generate_stream', body, { origin: 'http://app.test' });
  expect(Object.fromEntries(reply.headers)).toMatchObject({
    'content-type': 'text/event-stream; charset=utf-8',
    'access-control-allow-origin': '*',
  });
  const events = eventsOf(reply);
  expect(events.map(({ output_ids }) => output_ids)).toEqual([...cat.tokens.map((id) => [id]), []]);
  expect(events.map(({ text_output }) => text_output).join('')).toBe(cat.text);
  expect(events.map(({ finish_reason }) => finish_reason).filter(Boolean)).toEqual(['length']);
});

test('infer generates too, with settings as inputs of its config', async () => {
  const tensors = `max_batch_size: 4
    input [{ name: "text_input", data_type: TYPE_STRING, dims: [1] }, { name: "max_tokens", data_type: TYPE_INT32, dims: [1] }]
    output [{ name: "text_output", data_type: TYPE_STRING, dims: [1] }]`;
  const server = await start(
    repository(
      { lm: 'llama' },
      { 'lm/config.pbtxt': `${tensors} parameters { key: "CONTEXT_LENGTH" value { string_value: "128" } }` },
    ),
  );
  const inputs = [
    input('text_input', 'BYTES', [1, 1], [cat.prompt]),
    input('max_tokens', 'INT32', [1, 1], [cat.tokens.length]),
  ];
  expect(outputsOf(await server.infer('lm', inputs))).toEqual([input('text_output', 'BYTES', [1, 1], [cat.text])]);
  expectRefusal(await ask(server, 'lm/generate', { input_ids: Array(128).fill(5) }), 400, 'context holds 128');
  expect(server.lines.join()).not.toContain('CONTEXT_LENGTH');
});

test('bad requests are refused before any event', async () => {
  const server = await start(fileOf('llama'), { token: 'secret' });
  const headers = { authorization: 'Bearer secret' };
  for (const route of ['llama/generate', 'llama/generate_stream']) {
    expectRefusal(await ask(server, route, { text_input: 'a' }), 401);
    for (const [body, status, words] of [
      [{}, 400, 'text_input'],
      [{ text_input: 'a', input_ids: [5] }, 400, 'one of'],
      [{ text_input: ['a', 'b'] }, 400, 'one text'],
      [{ text_input: 5 }, 400, 'text_input'],
      [{ input_ids: [[5], [6]] }, 400, 'one row'],
      [{ text_input: 'a', top_p: 2 }, 400, /^top_p: /],
      [{ text_input: 'a', best_of: 2 }, 400, 'not applied'],
      [{ text_input: 'a', schema: { not: {} } }, 400, /^schema.not: /],
      [{ text_input: 'a', sampling_parameters: '{' }, 400, 'JSON'],
      [{ messages: [{ role: 'user' }] }, 400, 'messages'],
      [{ text_input: 'a'.repeat(2 ** 20) }, 413, 'infer route'],
      [[], 400, 'JSON object'],
    ]) {
      expectRefusal(await ask(server, route, body, headers), status, words);
    }
  }
});

test('a client that leaves frees its place', async () => {
  const server = await start(fileOf('bart'), { batch: { maxBatchSize: 1 } });
  const { prompt, tokens } = answers.bart.find((each) => each.tokens.length > 60);
  const leaving = new AbortController();
  const init = { method: 'POST', body: JSON.stringify({ input_ids: prompt }), signal: leaving.signal };
  await fetch(`${server.url}/v2/models/bart/generate_stream`, init);
  leaving.abort();
  expect(
    (await ask(server, 'bart/generate', { input_ids: prompt, max_tokens: tokens.length })).json.output_ids,
  ).toEqual(tokens);
  await vi.waitFor(async () => expect(await server.metric('nv_inference_pending_request_count')).toBe(0));
});

test('any other model answers these routes too', async () => {
  const server = await start(fileOf('tagger'));
  for (const { inputs, logits } of answers.tagger) {
    const body = Object.fromEntries(Object.entries(inputs).map(([name, ids]) => [name, Array.from(ids.data, Number)]));
    const [event] = eventsOf(await ask(server, 'tagger/generate_stream', body));
    expectClose(event.logits, Array.from(logits.data), { atol: 1e-4 });
  }
});

test("the server pads and trims by the file's rules", async () => {
  const server = await start(fileOf('tagger'), { batch: { maxBatchSize: 2, maxDelayMs: 20_000, maxPadding: 32 } });
  const call = async ({ inputs, logits }) => {
    const given = Object.entries(inputs).map(([name, ids]) =>
      input(name, 'INT64', ids.shape, Array.from(ids.data, Number)),
    );
    const [{ shape, data }] = outputsOf(await server.infer('tagger', given));
    expectClose({ shape, data }, { shape: logits.shape, data: Array.from(logits.data) }, { atol: 1e-4 });
  };
  const executions = () => server.metric('nv_inference_exec_count');
  const round = () => Promise.all([answers.tagger[0], answers.tagger[3]].map(call));
  await round();
  const before = await executions();
  await round();
  expect((await executions()) - before).toBe(1);
});

test('ids beyond any context are refused by their count', async () => {
  const server = await start(fileOf('llama'));
  const count = 2 ** 21 + 1;
  const inputs = [input('input_ids', 'INT32', [count], Array(count).fill(5))];
  const { status, json } = await ask(server, 'llama/infer', { inputs });
  expect([status, json.error]).toEqual([413, expect.stringContaining('limit of 2097152 elements')]);
});

test('penalties, beams, a schema and a cache key are applied, as values and as text', async () => {
  const server = await start(fileOf('llama'));
  const generate = async (body) => (await ask(server, 'llama/generate', body)).json;
  const renamed = { min_new_tokens: 'min_tokens' };
  for (const { settings: given, cases } of [2, 12].map((index) => answers.llama_settings[index])) {
    const parameters = Object.fromEntries(
      Object.entries(given).map(([name, value]) => [renamed[name] ?? name, `${value}`]),
    );
    const { output_ids } = await generate({ input_ids: cases[1].prompt, max_tokens: 24, parameters });
    expect(output_ids).toEqual(cases[1].tokens);
  }
  const schema = { properties: { size: { const: 1.5 } }, required: ['size'] };
  for (const given of [schema, JSON.stringify(schema)]) {
    const { text_output } = await generate({ text_input: 'a', schema: given, prompt_cache_key: '7' });
    expect(text_output).toBe('{"size": 1.5}');
  }
  expect((await generate({ text_input: 'a', max_tokens: 2, logit_bias: { 9: 100 } })).output_ids).toEqual([9, 9]);
});
