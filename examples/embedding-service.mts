// Serves sentence embeddings. Requests that arrive together share the model's work, whatever their lengths.
import Fastify from 'fastify';
import { load, TorchError } from 'libtorch-node';
import { embedder } from 'libtorch-node/tasks';

const { embed } = embedder(await load(process.argv[2] ?? 'all-MiniLM-L6-v2.pt2'));
const body = { type: 'object', required: ['text'], properties: { text: { type: 'string' } } };

const app = Fastify().post<{ Body: { text: string } }>('/embed', { schema: { body } }, async (request, reply) => {
  try {
    const [embedding = []] = await embed(request.body.text);
    return { embedding: [...embedding] };
  } catch (error) {
    if (error instanceof TorchError && error.code === 'ERR_TORCH_ARGUMENT') reply.code(400);
    throw error;
  }
});
console.log(await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }));
