// Serves sentence embeddings. Requests that arrive together run as one batch, whatever their lengths.
import { readFileSync } from 'node:fs';
import { Tokenizer } from '@huggingface/tokenizers';
import Fastify from 'fastify';
import { load, type Tensor } from 'libtorch-node';

type Tokens = { input_ids: number[]; attention_mask: number[] };
const MAX_TOKENS = 512;

const readJson = (name: string) => JSON.parse(readFileSync(`.cache/real/minilm-tokenizer/${name}.json`, 'utf8'));
const tokenizer = new Tokenizer(readJson('tokenizer'), readJson('tokenizer_config'));

// The traced file records that its inputs are int64, so plain arrays are converted to that dtype.
const model = await load<[Tokens], Tensor<'float32'>>('.cache/real/minilm.pt', { warmup: true });
const batcher = model.batcher({ stack: true });

const app = Fastify();
const body = { type: 'object', required: ['text'], properties: { text: { type: 'string' } } };

app.post<{ Body: { text: string } }>('/embed', { schema: { body } }, async (request, reply) => {
  const { ids, attention_mask } = tokenizer.encode(request.body.text);
  if (ids.length > MAX_TOKENS) return reply.code(413).send({ error: `The text has over ${MAX_TOKENS} tokens.` });
  const embedding = await batcher.call({ input_ids: ids, attention_mask });
  return { embedding: embedding.toArray() };
});
app.get('/stats', () => batcher.stats());

console.log(await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }));
