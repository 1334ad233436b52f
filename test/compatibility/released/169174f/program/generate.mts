// From generation.md, export-command.md and the `types` section of cli.md. Its argument is the folder of the models.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { load } from 'libtorch-node';
import { generator, tokenizer } from 'libtorch-node/generate';
import { load as loadTagger, loadSync as loadTaggerSync } from './tagger.js';

const file = (name: string) => join(process.argv[2], `${name}.pt2`);

async function collect(generation: AsyncIterable<{ id: number; text: string }>) {
  const tokens = [];
  for await (const { id, text } of generation) tokens.push({ id, text });
  return tokens;
}

// A decoder
const llama = await load(file('llama'));
const lm = generator(llama, { maxBatchSize: 4, maxQueueSize: 8, contextLength: 128, promptChunk: 16, endTokens: [1] });
const messages = [{ role: 'user', content: 'Why is the sky blue?' }];
const sampling = { maxTokens: 4, temperature: 0.7, topK: 20, topP: 0.9, seed: 1, signal: AbortSignal.timeout(100_000) };
assert.deepEqual(
  await collect(lm.generate(messages, sampling)),
  await collect(lm.generate(tokenizer(llama).encode(messages), sampling)),
);

const whole = lm.generate('the cat', { maxTokens: 4, temperature: 0, topK: 0 });
const [, second] = await collect(whole);
const stopped = lm.generate('the cat', { stop: ['never', second.id] });
assert.equal((await collect(stopped)).length, 1);
const reasons: ('end' | 'stop' | 'length' | undefined)[] = [whole.finishReason, stopped.finishReason];
assert.deepEqual(reasons, ['length', 'stop']);

const { requests, tokens, promptTokens, modelCalls, batchSizes, queueMs, runMs, running, queued, cacheBytes } = lm.stats();
const counts = [tokens, promptTokens, modelCalls, queueMs, runMs, running, queued, cacheBytes, ...Object.values(batchSizes)];
assert.ok(requests === 4 && counts.every(Number.isFinite));
await lm.close();

// An encoder and a decoder
const t5 = await load(file('t5'));
const translator = generator(t5);
assert.deepEqual(
  await collect(translator.generate([], { inputs: tokenizer(t5).inputs('the cat'), maxTokens: 4 })),
  await collect(translator.generate('the cat', { maxTokens: 4 })),
);

// The tokenizer and the manifest, through a generated module
const tagger = await loadTagger(file('tagger'), { device: 'cpu' });
const { version, task, labels } = JSON.parse(tagger.extraFiles['libtorch-node.json'].toString());
assert.deepEqual([version, task, labels], [1, 'token-classification', ['O', 'ANIMAL', 'PLACE']]);
const reader = tokenizer(tagger);
assert.equal(reader.decode(reader.encode('the cat')), 'the cat');

const { input_ids, attention_mask, token_type_ids } = reader.inputs('x'.repeat(40), { pair: 'a dog', truncate: true });
const { logits } = await tagger.batcher().run({ input_ids, attention_mask, token_type_ids });
const floats: Float32Array = logits.data;
assert.equal(floats.length, reader.maxLength * labels.length);
await tagger.method('forward').batch([[input_ids, attention_mask, token_type_ids]]);
// @ts-expect-error: a misspelt name
await assert.rejects(tagger.run({ input_id: input_ids, attention_mask, token_type_ids }));
assert.throws(() => loadTaggerSync(file('llama')), { code: 'ERR_TORCH_MODEL_FILE' });
