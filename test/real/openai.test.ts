// Other people's clients judge OpenAI's routes. The models are the tiny ones, whose answers from Python are recorded.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { installedPackages } from '../../scripts/npm-packages.js';
import { python } from '../../scripts/python.js';
import { answers, fileOf } from '../generate/support.js';
import { expectClose, readAnswers, temporaryFolder } from '../helpers/index.js';
import { open } from '../serve/support.js';
import { sound, wavFile } from '../tasks/sound.js';
import { plain, rounding, taskFile, textAnswers } from '../tasks/support.js';

const PACKAGES = [
  'ai@6',
  '@ai-sdk/openai-compatible@2',
  '@langchain/core@1.5.1',
  '@langchain/openai@1.2',
  'cohere-ai@8.1.0',
  'zod@4',
];
const chat = answers.texts[3];
const [texts, { query }] = [textAnswers.texts.slice(0, 3), textAnswers];
const vectors = plain(textAnswers.embedders.prompted.plain.slice(0, 3));
const ranking = [...textAnswers.rerankers.reranker.slice(0, 3).entries()].sort(([, a], [, b]) => b - a);

let server: Awaited<ReturnType<typeof open>>;
let client: NodeJS.Require;
beforeAll(async () => {
  client = createRequire(join(installedPackages('clients', PACKAGES), 'any.js'));
  server = await open([fileOf('llama'), ...['prompted', 'reranker', 'whisper'].map(taskFile)]);
});
afterAll(() => server.server.close());

test("Python's openai, LangChain and Cohere", async () => {
  const { length, seed, transcript } = readAnswers('tasks/transcriber').whisper[4];
  const wav = join(temporaryFolder(), 'speech.wav');
  writeFileSync(wav, wavFile(sound(length, seed)));
  const given = JSON.stringify({ texts, query, wav, messages: chat.prompt, maxTokens: chat.tokens.length });
  const { stdout } = await promisify(execFile)(python('clients'), [
    join(__dirname, 'openai_clients.py'),
    server.url,
    given,
  ]);
  const expected = {
    models: ['llama', 'prompted', 'reranker', 'whisper'],
    embeddings: vectors,
    chat: chat.text,
    streamed: chat.text,
    transcript: transcript.text.trim(),
    tools: 'tools',
    langchain: vectors,
    cohere: [ranking, ranking],
  };
  expectClose(JSON.parse(stdout), expected, rounding);
});

test("the Vercel AI SDK's OpenAI-compatible provider", async () => {
  const { embedMany, generateText, Output, streamText } = client('ai');
  const { z } = client('zod');
  const settings = { name: 'local', baseURL: `${server.url}/v1`, includeUsage: true, supportsStructuredOutputs: true };
  const provider = client('@ai-sdk/openai-compatible').createOpenAICompatible(settings);
  const asked = { model: provider('llama'), messages: chat.prompt, maxOutputTokens: chat.tokens.length };
  expect(await generateText(asked)).toMatchObject({ text: chat.text, finishReason: 'length' });
  const stream = streamText(asked);
  expect([await stream.text, (await stream.usage).inputTokens]).toEqual([chat.text, chat.ids.length]);
  const { output } = await generateText({
    ...asked,
    output: Output.object({ schema: z.object({ good: z.boolean() }) }),
  });
  expect(output).toEqual({ good: expect.any(Boolean) });
  expectClose(
    (await embedMany({ model: provider.embeddingModel('prompted'), values: texts })).embeddings,
    vectors,
    rounding,
  );
});

test("LangChain's embeddings and Cohere's client for Node", async () => {
  const settings = { model: 'prompted', apiKey: 'none', configuration: { baseURL: `${server.url}/v1` } };
  expectClose(
    await new (client('@langchain/openai').OpenAIEmbeddings)(settings).embedDocuments(texts),
    vectors,
    rounding,
  );
  const { CohereClient, CohereClientV2 } = client('cohere-ai');
  for (const Client of [CohereClient, CohereClientV2]) {
    const { results } = await new Client({ token: 'none', environment: server.url }).rerank({
      model: 'reranker',
      query,
      documents: texts,
    });
    expectClose(
      results.map(({ index, relevanceScore }) => [index, relevanceScore]),
      ranking,
      rounding,
    );
  }
});
