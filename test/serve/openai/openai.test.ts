// OpenAI's routes, through OpenAI's own client for Node.
import OpenAI, { toFile } from 'openai';
import { describe, expect, test } from 'vitest';
import { toSrt, toVtt } from '../../../dist/serve/openai/subtitles.js';
import { answers, fileOf } from '../../generate/support.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import { sound, wavFile } from '../../tasks/sound.js';
import { plain, rounding, taskFile, textAnswers } from '../../tasks/support.js';
import { start } from '../support.js';

const [cat, , , chat] = answers.texts;
const { texts, query, embedders, rerankers } = textAnswers;
const asked = { model: 'llama', messages: chat.prompt, max_tokens: chat.tokens.length };

async function connect(paths, options = {}, apiKey = 'none') {
  const server = await start(paths, options);
  return { ...server, client: new OpenAI({ baseURL: `${server.url}/v1`, apiKey, maxRetries: 0 }) };
}

async function all(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

test('the models are listed, and an unknown one or a wrong task says so', async () => {
  const { client, send } = await connect([fileOf('llama'), taskFile('dense')]);
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(['dense', 'llama']);
  expect(await client.models.retrieve('llama')).toMatchObject({ id: 'llama', object: 'model' });
  await expect(client.embeddings.create({ model: 'ada', input: 'a' })).rejects.toMatchObject({
    status: 404,
    code: 'model_not_found',
  });
  await expect(client.embeddings.create({ model: 'llama', input: 'a' })).rejects.toThrow(
    /400 .*\/v1\/chat\/completions/,
  );
  expect((await send('/v1/responses')).json.error).toMatchObject({
    code: null,
    message: expect.stringContaining('/v1/embeddings'),
  });
});

describe('embeddings', () => {
  test.each([undefined, 'float'])(
    "in the format %s, they are SentenceTransformer.encode's",
    async (encoding_format) => {
      const { client } = await connect(taskFile('prompted'));
      const { data, usage } = await client.embeddings.create({
        model: 'prompted',
        input: texts.slice(0, 3),
        encoding_format,
      });
      expectClose(
        data.map(({ embedding }) => embedding),
        plain(embedders.prompted.plain.slice(0, 3)),
        rounding,
      );
      expect([data.map(({ index }) => index), usage.total_tokens]).toEqual([[0, 1, 2], usage.prompt_tokens]);
      expect(usage.prompt_tokens).toBeGreaterThan(15);
    },
  );

  test('with dimensions, a unit vector stays one', async () => {
    const { client } = await connect(taskFile('prompted'));
    const { data } = await client.embeddings.create({ model: 'prompted', input: texts[0], dimensions: 3 });
    const [cut] = plain(embedders.prompted.three);
    expectClose(
      data[0].embedding,
      cut.map((each) => each / Math.hypot(...cut)),
      { atol: 1e-4 },
    );
  });

  test.each([
    [{ input: [[5, 6]] }, { param: 'input', message: expect.stringContaining('check_embedding_ctx_length') }],
    [{ input: [] }, { param: 'input' }],
    [{ input: 'a', dimensions: 65 }, { param: 'dimensions' }],
    [{ input: texts.at(-1) }, { code: 'context_length_exceeded' }],
  ])('%j is refused', async (fields, error) => {
    const { client } = await connect(taskFile('prompted'));
    await expect(client.embeddings.create({ model: 'prompted', ...fields })).rejects.toMatchObject({
      status: 400,
      ...error,
    });
  });
});

describe('completions', () => {
  const usage = { prompt_tokens: chat.ids.length, completion_tokens: chat.tokens.length };

  test("a chat gets transformers' answer, whole and streamed, with its usage", async () => {
    const { client } = await connect(fileOf('llama'));
    const message = { role: 'assistant', content: chat.text };
    expect(await client.chat.completions.create(asked)).toMatchObject({
      choices: [{ message, finish_reason: 'length' }],
      usage,
    });
    const stream = client.chat.completions.stream({ ...asked, stream_options: { include_usage: true } });
    expect(await stream.finalChatCompletion()).toMatchObject({
      choices: [{ message, finish_reason: 'length' }],
      usage,
    });
  });

  test("a plain prompt gets transformers' text, whole and streamed, and a stop text ends it", async () => {
    const { client } = await connect(fileOf('llama'));
    const fields = { model: 'llama', prompt: cat.prompt, max_tokens: cat.tokens.length };
    expect((await client.completions.create(fields)).choices[0].text).toBe(cat.text);
    const chunks = await all(client.completions.create({ ...fields, stream: true }));
    expect(chunks.map(({ choices }) => choices[0].text).join('')).toBe(cat.text);
    const stop = /[a-z]/.exec(cat.text.slice(5))[0];
    const [stopped] = (await client.completions.create({ ...fields, stop })).choices;
    expect(stopped).toMatchObject({ text: cat.text.slice(0, cat.text.indexOf(stop)), finish_reason: 'stop' });
  });

  test("logprobs are transformers'", async () => {
    const { client } = await connect(fileOf('llama'));
    const { prompt, steps } = answers.logprobs;
    const { logprobs } = (await client.completions.create({ model: 'llama', prompt, max_tokens: 4, logprobs: 2 }))
      .choices[0];
    expectClose(logprobs.token_logprobs, steps.amax(1).toArray(), { atol: 1e-4 });
    const { content } = (await client.chat.completions.create({ ...asked, logprobs: true, top_logprobs: 2 })).choices[0]
      .logprobs;
    expect(content.map(({ token }) => token).join('')).toBe(chat.text);
    for (const { logprob, top_logprobs } of content) expect(top_logprobs).toMatchObject([{ logprob }, {}]);
  });

  test('response_format gives JSON that fits', async () => {
    const { client } = await connect(fileOf('llama'));
    const schema = {
      type: 'object',
      properties: { stars: { enum: [1, 2] } },
      required: ['stars'],
      additionalProperties: false,
    };
    const response_format = { type: 'json_schema', json_schema: { name: 'review', strict: true, schema } };
    const [choice] = (await client.chat.completions.parse({ ...asked, response_format })).choices;
    expect([1, 2]).toContain(choice.message.parsed.stars);
  });

  test.each([
    [{ tools: [{ type: 'function', function: { name: 'f' } }] }, { param: 'tools' }],
    [{ chat_template_kwargs: { documents: 'x'.repeat(2 ** 17) } }, { param: 'chat_template_kwargs' }],
    [{ n: 2 }, { param: 'n' }],
    [{ mirostat: 1 }, { param: 'mirostat' }],
    [
      { messages: [{ role: 'user', content: [{ type: 'image_url', image_url: { url: 'http://127.0.0.1/' } }] }] },
      { param: 'messages[0].content[0].type' },
    ],
    [{ messages: [{ role: 'user', content: 'x'.repeat(300) }], stream: true }, { code: 'context_length_exceeded' }],
  ])('field %# is a 400 that names it', async (fields, error) => {
    const { client } = await connect(fileOf('llama'));
    await expect(client.chat.completions.create({ ...asked, ...fields })).rejects.toMatchObject({
      status: 400,
      ...error,
    });
  });
});

test("a recording gets the text and the times of transformers' pipeline, in each format", async () => {
  const { client } = await connect(taskFile('whisper'));
  const cases = readAnswers('tasks/transcriber').whisper;
  const { length, seed, transcript } = cases.find(({ options }) => options.language === 'de');
  const fields = { model: 'whisper', language: 'de', file: await toFile(wavFile(sound(length, seed)), 'speech.wav') };
  const transcribe = (more) => client.audio.transcriptions.create({ ...fields, ...more });
  const text = transcript.text.trim();
  expect(await transcribe({})).toMatchObject({ text });
  expect(await transcribe({ response_format: 'text' })).toBe(`${text}\n`);
  const verbose = await transcribe({ response_format: 'verbose_json', timestamp_granularities: ['segment'] });
  expect(verbose).toMatchObject({ text, language: 'german', duration: 5, segments: transcript.segments });
  expect(await transcribe({ response_format: 'vtt' })).toMatch(/^WEBVTT\n\n00:00:00\.\d{3} --> /);
  await expect(transcribe({ prompt: 'Names' })).rejects.toMatchObject({ status: 400, param: 'prompt' });
  await expect(transcribe({ file: await toFile(Buffer.from('text'), 'a.wav') })).rejects.toMatchObject({ status: 400 });
});

test('what was said stays text in subtitles', () => {
  const segments = [{ start: 3661.5, end: 3662, text: ' <b>a\n\n2\n00:00 --> b & c' }];
  expect(toVtt(segments)).toBe('WEBVTT\n\n01:01:01.500 --> 01:01:02.000\n&lt;b&gt;a 2 00:00 --&gt; b &amp; c\n\n');
  expect(toSrt(segments)).toBe('1\n01:01:01,500 --> 01:01:02,000\n<\u2060b>a 2 00:00 --\u2060> b & c\n\n');
});

test("rerank gives CrossEncoder.predict's scores, the best first", async () => {
  const { post } = await connect(taskFile('reranker'));
  const documents = [texts[0], { text: texts[1] }, texts[2]];
  const { json } = await post('/v1/rerank', JSON.stringify({ model: 'reranker', query, documents, top_n: 2 }));
  const expected = rerankers.reranker.slice(0, 3).map((relevance_score, index) => ({ index, relevance_score }));
  expectClose(json.results, expected.sort((a, b) => b.relevance_score - a.relevance_score).slice(0, 2), rounding);
});

describe('the rules of the other routes hold', () => {
  test('the token, the limit on bodies and the metrics', async () => {
    const { client, url, send } = await connect(
      taskFile('dense'),
      { token: 'the-secret-token', maxBodyBytes: 2000 },
      'the-secret-token',
    );
    const stranger = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'wrong' });
    for (const call of [stranger.models.list(), stranger.embeddings.create({ model: 'dense', input: 'a' })]) {
      await expect(call).rejects.toMatchObject({ status: 401, code: 'invalid_api_key' });
    }
    await expect(client.embeddings.create({ model: 'dense', input: 'a'.repeat(3000) })).rejects.toMatchObject({
      status: 413,
    });
    await client.embeddings.create({ model: 'dense', input: 'a' });
    const { text } = await send('/metrics', { headers: { authorization: 'Bearer the-secret-token' } });
    expect(text).toMatch(/^nv_inference_request_success\{.*"dense".*\} 1$/m);
  });

  test('the deadline', async () => {
    const { client } = await connect(taskFile('dense'), { timeoutMs: 1 });
    const call = client.embeddings.create({ model: 'dense', input: Array(2048).fill('the cat') });
    await expect(call).rejects.toMatchObject({ status: 504, type: 'server_error' });
  });
});
